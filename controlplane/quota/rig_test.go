package quota

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/policy"
)

// testingT is what both testing and rapid provide.
type testingT interface {
	require.TestingT
	Helper()
}

// rig is an engine with one tenant, and a clock that the test moves.
type rig struct {
	t      testingT
	engine Engine
	tenant *Tenant
	now    Instant
}

func newTenant(t testingT, limits string) *rig {
	r := &rig{t: t}
	r.reload(limits)
	return r
}

func (r *rig) reload(limits string) {
	r.t.Helper()
	r.load("tenants: {chat: {limits: " + limits + "}}")
}

func (r *rig) load(text string) {
	r.t.Helper()
	p, err := policy.Parse("weir.yaml", []byte(text))
	require.NoError(r.t, err)
	plan := r.engine.Prepare(p)
	r.engine.Commit(r.now, plan)
	r.tenant = plan.Tenants[0]
}

func (r *rig) pass(d time.Duration) []Event {
	r.now = r.now.Add(d)
	return slices.Collect(r.engine.Advance(r.now))
}

func (r *rig) ask(req Request) (d Decision) {
	req.Tenant = r.tenant
	r.engine.Admit(r.now, &req, &d)
	return d
}

// reserving is a request that reserves exactly n tokens, all but one of them output.
func reserving(n Tokens) Request { return Request{Input: 1, MaxOutput: 1, Choices: int(n - 1)} }

func (r *rig) admitted(n Tokens) ID {
	r.t.Helper()
	d := r.ask(reserving(n))
	require.Zero(r.t, d.Refusal)
	return d.Reservation
}

func (r *rig) refused(n Tokens, limit string) time.Duration {
	r.t.Helper()
	d := r.ask(reserving(n))
	require.Zero(r.t, d.Reservation, "admitted")
	require.Equal(r.t, limit, d.Refusal.Limit.Resource.String())
	return d.Refusal.RetryAfter
}

func (r *rig) settle(id ID, used Tokens) bool {
	return r.engine.Settle(r.now, id, Usage{Input: used}, true)
}

// level returns what is left of a limit, which is negative in debt.
func (r *rig) level(resource policy.Resource) int64 {
	i := slices.IndexFunc(r.tenant.path, func(g gauge) bool { return g.resource == resource })
	left, _ := r.tenant.path[i].meter.standing(r.now)
	return left
}

func (r *rig) hasTokens(n int64) {
	r.t.Helper()
	require.Equal(r.t, n, r.level(policy.Tokens))
}
