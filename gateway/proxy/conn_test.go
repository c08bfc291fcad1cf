package proxy_test

import (
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/gateway/proxy"
	"github.com/weir/weir/gateway/proxy/proxytest"
)

// bindings is a kernel tier that only remembers whose each flow is.
type bindings struct{ tenants sync.Map }

func (*bindings) Hold(string, time.Duration)             {}
func (*bindings) ShareSources(string, bool)              {}
func (b *bindings) Bind(binding dataplane.Binding)       { b.tenants.Store(binding.Flow, binding.Tenant) }
func (b *bindings) Unbind(flow dataplane.Flow, _ uint64) { b.tenants.Delete(flow) }

func (b *bindings) of(w wire) string {
	tenant, _ := b.tenants.LoadOrStore(dataplane.Flow{
		Client: netip.MustParseAddrPort(w.LocalAddr().String()),
		Server: netip.MustParseAddrPort(w.RemoteAddr().String()),
	}, "")
	return tenant.(string)
}

func TestConnectionIsBoundFromItsFirstKeyUntilItCloses(t *testing.T) {
	t.Parallel()
	kernel := new(bindings)
	r := h1.start(t, config{Gate: admission.Options{Enforcer: kernel}})
	for body, status := range map[string]int{string(chat(1, 1)): http.StatusOK, "not JSON": http.StatusBadRequest} {
		w := r.dial()
		w.send(whole([]byte(body))).answer().text(status)
		assert.Equal(t, "chat", kernel.of(w))
		require.NoError(t, w.Close())
		proxytest.Await(t, func() bool { return kernel.of(w) == "" })
	}
}

func TestConnectionThatMayCarrySeveralTenantsIsNotBound(t *testing.T) {
	t.Parallel()
	kernel := new(bindings)
	r := h1.start(t, config{Gate: admission.Options{Enforcer: kernel}})
	for _, line := range []string{"Forwarded: for=10.0.0.1", "X-Forwarded-For: 10.0.0.1", "X-Real-IP: 10.0.0.1", "Via: 1.1 lb"} {
		w := r.dial()
		w.send(whole(chat(1, 1), line)).answer().text(http.StatusOK)
		assert.Empty(t, kernel.of(w), line)
	}
	w := r.dial()
	w.send(whole(chat(1, 1))).answer().text(http.StatusOK)
	w.send(asOther(whole(chat(1, 1)))).answer().text(http.StatusOK)
	assert.Empty(t, kernel.of(w))
}

func TestFloodBesideAnOpenStreamIsAnsweredLateAndSentAway(t *testing.T) {
	t.Parallel()
	upstream := make(script)
	r := h2.start(t, config{
		Upstream: upstream, Limits: "concurrency: 1, refusals: {rate: 1/m, burst: 1}",
		Gate: admission.Options{Enforcer: new(bindings)},
	})
	open := r.post(stream(1, 1))

	reused, began := true, time.Now()
	traced := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) { reused = c.Reused }})
	for refusals := 0; reused; refusals++ {
		require.Less(t, refusals, 6, "no GOAWAY")
		r.do(r.request(traced, chat(1, 1))).problem(http.StatusTooManyRequests)
	}
	assert.GreaterOrEqual(t, time.Since(began), time.Second)

	upstream <- doneEvent
	close(upstream)
	assert.Equal(t, doneEvent, open.text(http.StatusOK))
}

func TestRequestKeepsItsSlotWhileTheModelIsSilent(t *testing.T) {
	t.Parallel()
	var passed, readings atomic.Int64
	upstream, start := make(silent, 2), time.Now()
	r := h1.start(t, config{
		Upstream: upstream, Limits: "concurrency: 1",
		Tune: func(s *proxy.Server) { s.SetRenewEvery(time.Millisecond) },
		Gate: admission.Options{Now: func() time.Time {
			readings.Add(1)
			return start.Add(time.Duration(passed.Load()))
		}},
	})
	r.dial().send(whole(chat(1, 1)))
	<-upstream
	for range 6 {
		passed.Add(int64(admission.RenewEvery))
		// Each renewal reads the clock, as does each of the gate's far rarer sweeps for expiries.
		enough := readings.Load() + 10
		proxytest.Await(t, func() bool { return readings.Load() > enough })
	}
	assert.Contains(t, r.post(chat(1, 1)).problem(http.StatusTooManyRequests), "concurrency")
}
