package proxy_test

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/admission"
)

// hastyClock runs as usual, and can also be put forward.
type hastyClock struct{ ahead atomic.Int64 }

func (c *hastyClock) now() time.Time       { return time.Now().Add(time.Duration(c.ahead.Load())) }
func (c *hastyClock) skip(d time.Duration) { c.ahead.Add(int64(d)) }

func (c *hastyClock) adaptive(upstream http.Handler) config {
	return config{Upstream: upstream, Main: "limits: {concurrency: 64}, adaptive: {floor: 10%}", Gate: admission.Options{Now: c.now}}
}

// capacityAfter streams so many answers, with a pause before each, and returns the last one's Weir-Capacity.
func (r *rig) capacityAfter(n, status int, clock *hastyClock) (capacity string) {
	for range n {
		clock.skip(100 * time.Millisecond)
		r.Gate.Advance()
		got := r.post(stream(20, 1))
		got.text(status)
		capacity = got.Header.Get("Weir-Capacity")
	}
	return capacity
}

func TestOnlyAnOverloadedServerLowersTheCapacity(t *testing.T) {
	t.Parallel()
	for status, want := range map[int]string{429: `^0\.\d\d$`, 503: `^0\.\d\d$`, 500: "^$"} {
		var clock hastyClock
		assert.Regexp(t, want, h1.start(t, clock.adaptive(failing(status))).capacityAfter(30, status, &clock), status)
	}
}

func TestLateFirstTokensLowerTheCapacity(t *testing.T) {
	t.Parallel()
	var clock hastyClock
	var late atomic.Bool
	r := h1.start(t, clock.adaptive(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if late.Load() {
			clock.skip(600 * time.Millisecond)
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, tokenEvent+usageEvent(20, 1)+doneEvent)
	})))
	require.Empty(t, r.capacityAfter(60, http.StatusOK, &clock))
	late.Store(true)
	assert.NotEmpty(t, r.capacityAfter(10, http.StatusOK, &clock))
}
