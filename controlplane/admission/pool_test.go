package admission

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

const threePools = `
pools:
  checkout: {dedicated: chat, models: large, limits: {concurrency: 1}, fallback: {pool: main, model: small}}
  main: {models: {small: {}, "llama-*": {limits: {requests: 1/h}}}, headroom: 100%}
  spare: {models: large, limits: {concurrency: 1}, fallback: {pool: main, model: small}}
tenants:
  chat: {pools: [checkout, main], limits: {requests: 3/h}}
  code: {pools: [spare], models: {large: {limits: {tokens: 100/h}}}}
`

// ear is a Listener that remembers.
type ear struct {
	decisions []Decision
	preempted bool
}

func (e *ear) Decided(d Decision) { e.decisions = append(e.decisions, d) }
func (e *ear) Preempted()         { e.preempted = true }

func (r *rig) askFor(tenant, model string, failed *policy.Pool) Decision {
	return r.Admit(&Request{Caller: r.caller(tenant), Model: model, Input: 60, Failed: failed})
}

func (r *rig) routed(d Decision, pool, model string) {
	r.t.Helper()
	require.True(r.t, d.Admitted, "%+v", d)
	require.Equal(r.t, pool+" "+model, d.Pool.Name+" "+d.Model)
}

func TestRequestGoesToTheFirstPoolThatServesItsModel(t *testing.T) {
	r := newRig(t, threePools)
	r.routed(r.askFor("chat", "llama-3", nil), "main", "llama-3")
	require.Equal(t, "llama-*", r.askFor("chat", "LLAMA-4", nil).Refusal.Model)
	require.True(t, r.askFor("chat", "other", nil).Unserved)
	require.True(t, r.askFor("chat", "", nil).Unserved)
	r.routed(r.Admit(&Request{Caller: r.caller("chat")}), "checkout", "")
}

func TestFullPoolFallsBackOnlyWhereTheTenantMayGo(t *testing.T) {
	r := newRig(t, threePools)
	r.routed(r.askFor("chat", "large", nil), "checkout", "large")
	r.routed(r.askFor("chat", "large", nil), "main", "small")

	first := r.askFor("code", "large", nil)
	r.routed(first, "spare", "large")
	require.Equal(t, policy.Tokens, r.askFor("code", "large", nil).Refusal.Limit.Resource)
	require.True(t, r.askFor("code", "large", first.Pool).Unserved)
}

func TestSecondTryAfterAFailureIsNotASecondRequest(t *testing.T) {
	r := newRig(t, threePools)
	for range 3 {
		first := r.askFor("chat", "large", nil)
		r.routed(first, "checkout", "large")
		r.settle(first.Reservation, 0)
		r.routed(r.askFor("chat", "large", first.Pool), "main", "small")
	}
	require.False(t, r.askFor("chat", "large", nil).Admitted)
}

func TestListenersHearOfGrantsAndPreemptionAtOnce(t *testing.T) {
	r := newRig(t, "pools: {main: {limits: {concurrency: 1}, preempt: true}}\ntenants: {bulk: {}, live: {priority: realtime}}")
	var bulk, live, next ear
	running := r.Admit(&Request{Caller: r.caller("bulk"), Priority: policy.Batch, Listener: &bulk})
	require.False(t, r.Admit(&Request{Caller: r.caller("bulk"), Priority: policy.Realtime, Listener: &next}).Queued,
		"a request cannot raise its priority")
	r.Admit(&Request{Caller: r.caller("live"), Listener: &live})
	require.True(t, bulk.preempted)
	require.True(t, live.decisions[0].Admitted)
	require.ErrorIs(t, r.Renew(running.Reservation, quota.Usage{}), ErrPreempted)
	require.True(t, r.settle(running.Reservation, 7))

	require.True(t, r.Admit(&Request{Caller: r.caller("bulk"), Listener: &next}).Queued)
	require.Equal(t, int64(1), r.Pools()[0].Queued)
	r.settle(live.decisions[0].Reservation, 1)
	require.True(t, next.decisions[0].Admitted)
	traffic := r.status("bulk").Pools[0]
	require.Equal(t, [4]int64{2, 1, 1, 0}, [4]int64{int64(traffic.Admitted), int64(traffic.Preempted), traffic.InFlight, traffic.Queued})
}

func TestRefusalBecauseOfANeighbourBringsNoHold(t *testing.T) {
	r := newRig(t, "pools: {main: {limits: {concurrency: 1}}}\ndefaults: {limits: {refusals: {rate: 1/s, burst: 1}}}\ntenants: {noisy: {}, quiet: {}}")
	r.admitted("noisy", 1, nil)
	for range 5 {
		require.True(t, r.ask("quiet", 1, nil).Refusal.WithinShare)
	}
	r.flood(3, nil)
	require.Equal(t, map[string]time.Duration{"noisy": 2 * time.Second}, r.kernel.holds)
}
