package quota

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weir/weir/controlplane/policy"
)

// The model's limits. Reloads change everything else.
const (
	modelTenantRate, modelTenantBurst, modelTenantSlots = 100, 1500, 3
	modelPoolRate, modelPoolBurst, modelPoolSlots       = 150, 2400, 5
	modelLargest                                        = 400 // no larger than any share
)

var modelTenants = []string{"a", "b", "c"}

// model knows only what the engine told it: who was admitted when, and for how much.
type model struct {
	*rig
	requests []*modelRequest
}

type modelRequest struct {
	id     ID
	tenant string
	state  EventKind // zero while it waits, Granted while it runs, Forgotten once it has ended
	at     Instant   // of its admission
	by     Instant   // the end of its wait
	tokens Tokens    // zero until it is admitted
	wanted Tokens
}

func (m *model) reload(t *rapid.T) {
	text := fmt.Sprintf("pools: {main: {headroom: 100%%, sharing: %s, preempt: %t, limits: {tokens: {rate: %d/s, burst: %d}, concurrency: %d}}}\n"+
		"defaults: {limits: {tokens: {rate: %d/s, burst: %d}, concurrency: %d}}\ntenants:\n",
		rapid.SampledFrom([]string{"static", "dynamic"}).Draw(t, "sharing"), rapid.Bool().Draw(t, "preempt"),
		modelPoolRate, modelPoolBurst, modelPoolSlots, modelTenantRate, modelTenantBurst, modelTenantSlots)
	for i, name := range modelTenants {
		text += fmt.Sprintf("  %s: {weight: %d, priority: %s, max_wait: %ds}\n", name, i+1,
			policy.Priority(rapid.IntRange(1, 3).Draw(t, "priority")), rapid.IntRange(0, 10).Draw(t, "wait"))
	}
	m.load(text)
}

func (m *model) admit(t *rapid.T) {
	r := &modelRequest{tenant: rapid.SampledFrom(modelTenants).Draw(t, "tenant"), wanted: Tokens(rapid.IntRange(1, modelLargest).Draw(t, "tokens"))}
	d := m.as(r.tenant).ask(reserving(r.wanted))
	if r.id, r.by = d.Reservation, m.now.Add(d.MaxWait); r.id == (ID{}) {
		require.False(t, d.Refusal.WithinShare, "a tenant within its share was refused")
		return
	}
	if d.MaxWait == 0 {
		r.state, r.at, r.tokens = Granted, m.now, r.wanted
	}
	m.requests = append(m.requests, r)
}

func (m *model) settleOne(t *rapid.T) {
	if len(m.requests) == 0 {
		t.Skip()
	}
	r := rapid.SampledFrom(m.requests).Draw(t, "request")
	used := Tokens(rapid.IntRange(0, int(r.tokens)).Draw(t, "used"))
	require.Equal(t, r.state != Forgotten, m.settle(r.id, used))
	if r.state != Forgotten {
		r.state, r.tokens = Forgotten, used
	}
}

func (m *model) wait(d time.Duration) {
	for end := m.now.Add(d); ; {
		for _, event := range m.pass(0) {
			r := m.requests[slices.IndexFunc(m.requests, func(r *modelRequest) bool { return r.id == event.Reservation })]
			if r.state = event.Kind; r.state == Granted {
				r.at, r.tokens = m.now, r.wanted
			} else if r.state == TimedOut {
				r.state = Forgotten
			}
		}
		if m.now == end {
			return
		}
		m.now = min(m.engine.Due(), end)
	}
}

// withinLimits checks the requests of one tenant, or of all, over every span of time.
func (m *model) withinLimits(tenant string, rate, burst float64, slots int) {
	mine := slices.DeleteFunc(slices.Clone(m.requests), func(r *modelRequest) bool { return tenant != "" && r.tenant != tenant })
	slices.SortStableFunc(mine, func(a, b *modelRequest) int { return int(a.at - b.at) })
	var owed float64
	var at Instant
	for _, r := range mine {
		owed, at = max(owed-r.at.Sub(at).Seconds()*rate, 0)+float64(r.tokens), r.at
		require.LessOrEqual(m.t, owed, burst+1, "tokens of %q are oversold", tenant)
		if r.state == Granted {
			slots--
		}
		require.True(m.t, r.state != 0 || m.now < r.by, "a request has waited past its deadline")
	}
	require.GreaterOrEqual(m.t, slots, 0, "slots of %q are oversold", tenant)
}

func TestPromiseRandomUseNeverOversellsOrLeaks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{rig: &rig{t: t}}
		m.reload(t)
		t.Repeat(map[string]func(*rapid.T){
			"reload": m.reload,
			"settle": m.settleOne,
			"admit": func(t *rapid.T) {
				for range rapid.IntRange(1, 6).Draw(t, "requests") {
					m.admit(t)
					m.wait(0)
				}
			},
			"wait": func(t *rapid.T) {
				m.wait(rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, 3 * time.Second, ReservationLife}).Draw(t, "time"))
			},
			"": func(*rapid.T) {
				m.wait(0)
				m.withinLimits("", modelPoolRate, modelPoolBurst, modelPoolSlots)
				for _, name := range modelTenants {
					m.withinLimits(name, modelTenantRate, modelTenantBurst, modelTenantSlots)
				}
			},
		})

		m.wait(time.Hour)
		require.Equal(t, Instant(math.MaxInt64), m.engine.Due())
		require.Len(t, m.engine.reservations.free, int(m.engine.reservations.used))
		standings := m.plan.Pools[0].AppendStandings(m.now, nil)
		for _, tenant := range m.plan.Tenants {
			standings = tenant.AppendStandings(m.now, standings)
		}
		for _, s := range standings {
			require.Equal(t, max(s.Limit.Burst, s.Limit.Amount), s.Remaining, "%v has leaked", s.Limit)
		}
	})
}
