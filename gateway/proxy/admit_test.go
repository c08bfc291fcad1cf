package proxy_test

import (
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/proxy/proxytest"
	"github.com/weir/weir/testenv/model"
)

const oneSlot = "limits: {concurrency: 1}"

// occupy has the tenant "other" take a slot, as soon as it can get one, until free is called.
func (r *rig) occupy() (free func()) {
	r.t.Helper()
	caller, err := r.Gate.Identify("other")
	require.NoError(r.t, err)
	decided := make(listener, 1)
	decision := r.Gate.Admit(&admission.Request{Caller: caller, Model: model.Name, Listener: decided})
	if decision.Queued {
		decision = <-decided
	}
	require.True(r.t, decision.Admitted)
	free = func() { r.Gate.Settle(decision.Reservation, admission.Settlement{}) }
	r.t.Cleanup(free)
	return free
}

type listener chan admission.Decision

func (l listener) Decided(d admission.Decision) { l <- d }
func (listener) Preempted()                     {}

// later sends a request in the background. Its answer is nil if the request failed.
func (r *rig) later(request *http.Request) (await func() answer) {
	done := make(chan answer, 1)
	go func() {
		var got answer
		if response, err := r.client.Do(request); err == nil { //nolint:bodyclose // adopt sees to it.
			got = r.adopt(response)
		}
		done <- got
	}()
	return func() answer { return <-done }
}

func (r *rig) awaitQueued(n int64) {
	r.t.Helper()
	proxytest.Await(r.t, func() bool { return r.Traffic("chat").Queued == n })
}

func TestRequestWaitsForItsTurn(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		r := p.start(t, config{Main: oneSlot, Chat: "max_wait: 1m"})
		free := r.occupy()
		await := r.later(r.request(t.Context(), chat(20, 5)))
		r.awaitQueued(1)
		free()
		await().text(http.StatusOK)
		assert.Equal(t, quota.Usage{Input: 20, Output: 5}, r.Settled())
	})
}

func TestRequestThatWaitsInVainIsToldOfThePool(t *testing.T) {
	t.Parallel()
	r := h1.start(t, config{Upstream: make(script), Main: oneSlot, Chat: "max_wait: 50ms"})
	r.post(stream(20, 0))
	assert.Contains(t, r.post(chat(20, 5)).problem(http.StatusTooManyRequests), "concurrency in pool main")
}

func TestClientThatHangsUpLeavesTheQueue(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		r := p.start(t, config{Main: oneSlot, Chat: "max_wait: 1m"})
		free := r.occupy()
		ctx, hangUp := context.WithCancel(t.Context())
		await := r.later(r.request(ctx, chat(20, 5)))
		r.awaitQueued(1)
		hangUp()
		assert.Nil(t, await().Response)
		r.awaitQueued(0)
		free()
		r.occupy()
		assert.Zero(t, r.Traffic("chat").Settled)
	})
}

func TestDrainSendsWaitersAway(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		r := p.start(t, config{Main: oneSlot, Chat: "max_wait: 1m"})
		r.occupy()
		await := r.later(r.request(t.Context(), chat(20, 5)))
		r.awaitQueued(1)
		go r.Server.Shutdown(t.Context()) //nolint:errcheck // The rig checks how it ends.
		assert.Contains(t, await().problem(http.StatusServiceUnavailable), "stopping")
	})
}

func TestPriorityHeaderIsCheckedAndNotSentUpstream(t *testing.T) {
	t.Parallel()
	r := h1.start(t, config{Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Weir-Priority"))
	})})
	assert.Empty(t, r.dial().send(whole(chat(1, 1), "Weir-Priority: Batch")).answer().text(http.StatusOK))
	for _, bad := range []string{"urgent", "", "batch, 1"} {
		assert.Contains(t, r.dial().send(whole(chat(1, 1), "Weir-Priority: "+bad)).answer().problem(http.StatusBadRequest), "Weir-Priority")
	}
	assert.EqualValues(t, 1, r.Traffic("chat").Admitted)
}

func TestPriorityHeaderCannotRaise(t *testing.T) {
	t.Parallel()
	r := h1.start(t, config{Upstream: make(script), Main: oneSlot + ", preempt: true", Chat: "max_wait: 50ms"})
	r.do(r.batch(stream(20, 0)))
	r.dial().send(whole(chat(1, 1), "Weir-Priority: realtime")).answer().problem(http.StatusTooManyRequests)
	assert.Zero(t, r.Traffic("chat").Preempted)
}

// preemptible has one slot, which a realtime request of "other" takes from a batch one of "chat".
func preemptible(upstream http.Handler) config {
	return config{Upstream: upstream, Main: oneSlot + ", preempt: true", Other: "priority: realtime, max_wait: 20s, weight: 3"}
}

func (r *rig) batch(body []byte) *http.Request {
	request := r.request(r.t.Context(), body)
	request.Header.Set("Weir-Priority", "batch")
	return request
}

func TestPreemptionBeforeTheFirstByteIsRetryableAndFree(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		upstream := make(silent, 2)
		r := p.start(t, preemptible(upstream))
		await := r.later(r.batch(chat(500, 5)))
		<-upstream
		r.occupy()
		<-upstream
		got := await()
		assert.Contains(t, got.text(http.StatusServiceUnavailable), `"code":"preempted"`)
		assert.Equal(t, "1", got.Header.Get("Retry-After"))
		assert.Zero(t, r.Settled())
	})
}

func TestPromiseAPreemptedStreamSaysSoAndPaysForWhatItReceived(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		for _, tokens := range []quota.Tokens{0, 3} {
			upstream := make(script)
			r := p.start(t, preemptible(upstream))
			got := r.do(r.batch(stream(500, 0)))
			for range tokens {
				upstream <- tokenEvent
				got.events(1)
			}
			upstream <- tokenEvent[:20]
			r.occupy()
			assert.Regexp(t, `^data: {"error":{.*"code":"preempted"}}\n\n$`, got.text(http.StatusOK))
			usage := r.Settled()
			assert.Equal(t, tokens, usage.Output)
			assert.InDelta(t, float64(min(tokens, 1)*500), float64(usage.Input), float64(10*tokens))
		}
	})
}
