package admission

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

// At these prices an input token of large costs a cent, and an output token two.
const prices = `
models:
  large: {input: 10000, output: 20000, max_output: 30, downgrade: small}
  small: {input: 100, output: 100}
`

func (r *rig) chat(model string, input, maxOutput quota.Tokens) Decision {
	return r.Admit(&Request{Caller: r.caller("chat"), Model: model, Input: input, MaxOutput: maxOutput, Choices: 1})
}

func (r *rig) used(d Decision, input, output quota.Tokens) {
	r.t.Helper()
	require.True(r.t, r.Settle(d.Reservation, Settlement{Usage: quota.Usage{Input: input, Output: output}}), "%+v", d.Refusal)
}

func TestPromiseBudgetReservesTheWorstCaseAndIsSpentToTheLastUnit(t *testing.T) {
	r := newRig(t, prices+"tenants: {chat: {limits: {cost: 1/mo}}}")
	first := r.chat("large", 10, 0)
	require.Zero(t, first.MaxOutput, "the model's own maximum fits")

	blocked := r.chat("large", 10, 20).Refusal
	require.Equal(t, quota.Refusal{Limit: blocked.Limit, RetryAfter: time.Second}, blocked, "only a reservation is in the way")
	r.used(first, 10, 25)

	spent := r.chat("large", 10, 20).Refusal
	require.True(t, spent.Spent)
	require.Equal(t, 31*24*time.Hour, spent.RetryAfter)
	last := r.chat("large", 10, 0)
	require.Equal(t, quota.Tokens(15), last.MaxOutput)
	r.used(last, 10, 15)
	require.Equal(t, policy.Dollar, r.status("chat").Pools[0].Cost)
	require.True(t, r.chat("small", 1, 0).Refusal.Spent)
}

func TestRequestThatIsNeverSettledKeepsItsWorstCaseCharged(t *testing.T) {
	r := newRig(t, "tenants: {chat: {limits: {tokens: 100k/d}}}")
	r.chat("any", 1000, 50_000)
	r.pass(ReservationLife)
	r.pass(time.Hour)
	require.Equal(t, int64(49_000), r.status("chat").Limits[0].Remaining)
	require.True(t, r.chat("any", 1, 49_000).Refusal.Spent)
}

func TestBudgetOnAModelWithNoKnownMaximumSendsOne(t *testing.T) {
	r := newRig(t, "tenants: {chat: {limits: {tokens: 1M/d}}, other: {limits: {requests: 5/d, input_tokens: 1M/d}}}")
	require.Equal(t, quota.Tokens(4096), r.chat("any", 10, 0).MaxOutput)
	require.Zero(t, r.Admit(&Request{Caller: r.caller("other"), Input: 10, Choices: 1}).MaxOutput)
}

func TestUnpricedModelNeverEscapesACap(t *testing.T) {
	r := newRig(t, prices+"tenants: {chat: {limits: {cost: 1/d}}}")
	require.True(t, r.chat("other", 1, 1).Refusal.Unpriced)
	require.True(t, r.Admit(&Request{Caller: r.caller("chat")}).Admitted, "listing the models costs nothing")

	hold, err := r.Report(&Report{Caller: r.caller("chat"), Model: "other", Usage: quota.Usage{Output: 51}})
	require.NoError(t, err)
	require.Equal(t, 24*time.Hour, hold)
}

func TestUnsizedRequestPassesWhileAnythingIsLeft(t *testing.T) {
	r := newRig(t, prices+"tenants: {chat: {limits: {cost: 1/d, output_tokens: 10/d}}}")
	for _, admitted := range []bool{true, true, false} {
		d := r.Admit(&Request{Caller: r.caller("chat"), Input: 1, Unsized: true})
		require.Equal(t, [2]bool{admitted, !admitted}, [2]bool{d.Admitted, d.Refusal.Spent})
		_, err := r.Report(&Report{Caller: r.caller("chat"), Model: "small", Usage: quota.Usage{Output: 5}})
		require.NoError(t, err)
	}
}

func TestSoftCapDowngradesAndEightyPercentAlerts(t *testing.T) {
	r := newRig(t, prices+"tenants: {chat: {owner: team, limits: {cost: {soft: 1/d, hard: 5/d}}}}")
	r.used(r.chat("large", 79, 1), 79, 0)
	require.Empty(t, r.status("chat").Alerts)
	r.used(r.chat("large", 1, 1), 1, 0)
	require.Contains(t, r.status("chat").Alerts[0].Detail, "chat (owner team): 80% of cost")

	below := r.chat("large", 20, 1)
	require.Empty(t, below.DowngradedFrom)
	r.used(below, 20, 0)
	past := r.chat("large", 20, 1)
	require.Equal(t, [2]string{"small", "large"}, [2]string{past.Model, past.DowngradedFrom})
	r.used(past, 100, 0)
	require.Equal(t, policy.Dollar+policy.Dollar/100, r.status("chat").Pools[0].Cost)

	r.pass(24 * time.Hour)
	require.Equal(t, "large", r.chat("large", 1, 1).Model)
	require.Empty(t, r.status("chat").Alerts)
}

func TestRequestIsChargedAtThePriceOfItsAdmission(t *testing.T) {
	r := newRig(t, prices+"tenants: {chat: {}}")
	d := r.chat("large", 100, 1)
	r.Reload(parse(t, "models: {large: {input: 1, output: 1}}\ntenants: {chat: {}}"))
	r.used(d, 100, 0)
	require.Equal(t, policy.Dollar, r.status("chat").Pools[0].Cost)
}

func TestCustomerThatLoopsIsAnsweredLateAndItsTenantIsNotHeld(t *testing.T) {
	r := newRig(t, "tenants: {chat: {customers: {header: X-Customer, limits: {requests: 1/h}, plans: {big: {ids: acme, limits: {requests: 2/h}}}}}}")
	ask := func(customer string) Decision { return r.Admit(&Request{Caller: r.caller("chat"), Customer: customer}) }
	require.True(t, ask("loop").Admitted)
	require.Zero(t, ask("loop").Delay)
	for range 100 {
		ask("loop")
	}
	require.Equal(t, time.Second, ask("loop").Delay)
	for range 5000 {
		require.True(t, ask("loop").Refusal.Customer)
	}
	require.Empty(t, r.kernel.holds)
	require.True(t, ask("").Admitted && ask("acme").Admitted && ask("acme").Admitted)
	require.False(t, ask("").Admitted || ask("acme").Admitted)
}

func TestDaysAndMonthsEndWhenTheZoneSays(t *testing.T) {
	for _, c := range []struct {
		zone, from, limit string
		lasts             time.Duration
	}{
		{"America/New_York", "2027-03-14T00:00:00-05:00", "1/d", 23 * time.Hour},
		{"America/New_York", "2027-11-07T00:00:00-04:00", "1/d", 25 * time.Hour},
		{"America/Santiago", "2027-09-04T00:00:00-04:00", "1/d", 24 * time.Hour}, // The next day has no midnight.
		{"America/Havana", "2027-11-06T00:00:00-04:00", "1/d", 24 * time.Hour},   // The next day has two.
		{"Asia/Kolkata", "2027-02-01T00:00:00+05:30", "1/mo", 28 * 24 * time.Hour},
		{"UTC", "2028-02-01T00:00:00Z", "1/mo", 29 * 24 * time.Hour},
		{"Europe/London", "2027-03-01T00:00:00Z", "1/mo", 31*24*time.Hour - time.Hour},
	} {
		r := &rig{t: t}
		r.wall, _ = time.Parse(time.RFC3339, c.from)
		r.Gate = New(parse(t, "timezone: "+c.zone+"\ntenants: {chat: {limits: {requests: "+c.limit+"}}}"), Options{Now: func() time.Time { return r.wall }})
		r.settle(r.admitted("chat", 1, nil), 1)
		require.Equal(t, c.lasts, r.ask("chat", 1, nil).Refusal.RetryAfter, c)
		r.pass(c.lasts - 1)
		require.False(t, r.ask("chat", 1, nil).Admitted, c)
		r.pass(1)
		r.admitted("chat", 1, nil)
	}
}

func TestRequestInFlightAtMidnightBelongsToTheDayOfItsAdmission(t *testing.T) {
	r := newStoredRig(t, "tenants: {chat: {limits: {tokens: 100/d}}}")
	r.pass(12*time.Hour - time.Second)
	late, _ := r.send(Request{Input: 100})
	r.pass(2 * time.Second)
	require.True(t, r.spend("", 70))
	r.settle(late.Reservation, 20)
	require.False(t, r.spend("", 31))
	require.NoError(t, r.Close(t.Context()))
	require.Equal(t, int64(90), r.shelf.drawn())
	byDay := map[string]quota.Tokens{}
	for _, entry := range r.shelf.entries {
		byDay[entry.Day.String()] += entry.Usage.Input
	}
	require.Equal(t, map[string]quota.Tokens{"2027-01-01": 20, "2027-01-02": 70}, byDay)
}

func TestStepOfTheWallClockMovesNoBucketAndResetsNoBudget(t *testing.T) {
	r, step := newStoredRig(t, "tenants: {chat: {limits: {tokens: 100/d, requests: 4/h}}}"), time.Duration(0)
	r.Gate = New(r.Policy(), Options{Store: r.shelf, Now: func() time.Time { return r.wall }, Wall: func() time.Time { return r.wall.Add(step) }})
	stepTo := func(by time.Duration) {
		step = by
		r.idle(1)
	}
	require.True(t, r.spend("", 100))
	for _, by := range []time.Duration{time.Hour, -time.Hour} {
		stepTo(by)
		require.False(t, r.spend("", 1))
	}
	for _, days := range []time.Duration{400, -3} {
		stepTo(days * 24 * time.Hour)
		require.True(t, r.spend("", 1))
	}
	stepTo(0)
	require.False(t, r.spend("", 1), "today is as spent as it was")
	require.Equal(t, int64(1), r.status("chat").Limits[0].Remaining)
}
