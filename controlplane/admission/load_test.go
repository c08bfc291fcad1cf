package admission

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/adapt"
)

const (
	fixedSlots    = "tenants: {chat: {}}\npools:\n  main:\n    limits: {concurrency: 100}\n"
	adaptiveSlots = fixedSlots + "    adaptive: {metrics: 'http://127.0.0.1/metrics'}\n"
)

func (r *rig) factor() float64 { return r.Pools()[0].Factor }

// queueUp fills the pool, whose server then says for some seconds that it runs only half of that.
func (r *rig) queueUp() {
	r.pass(0)
	for range 100 {
		r.admitted("chat", 10, nil)
	}
	for range 10 {
		r.pass(time.Second)
		r.ObserveLoad("main", adapt.Load{Waiting: 50, Running: 50})
	}
}

func TestQueueOnTheServerLowersTheFactorUntilTheReadingIsStale(t *testing.T) {
	r := newRig(t, adaptiveSlots)
	r.queueUp()
	require.Less(t, r.factor(), 0.5)
	assert.Equal(t, r.factor(), r.ask("chat", 10, nil).Factor)
	for range adapt.StaleAfter / time.Second {
		require.Less(t, r.factor(), 1.0)
		r.pass(time.Second)
	}
	assert.Equal(t, 1.0, r.factor())
}

func TestReloadKeepsTheFactorUnlessThePoolStopsAdapting(t *testing.T) {
	r := newRig(t, adaptiveSlots)
	r.queueUp()
	r.Reload(parse(t, adaptiveSlots))
	r.pass(time.Second)
	require.Less(t, r.factor(), 0.5)
	r.Reload(parse(t, fixedSlots))
	r.pass(time.Second)
	r.ObserveLoad("main", adapt.Load{Waiting: 50, Running: 50})
	r.ObserveLoad("removed", adapt.Load{Waiting: 50, Running: 50})
	assert.Equal(t, 1.0, r.factor())
}

func TestLateFirstTokensAndUpstream429sLowerTheFactor(t *testing.T) {
	for name, bad := range map[string]struct {
		firstToken time.Duration
		settlement Settlement
	}{
		"late": {firstToken: 900 * time.Millisecond},
		"429":  {100 * time.Millisecond, Settlement{Overloaded: true}},
	} {
		r := newRig(t, adaptiveSlots)
		second := func(firstToken time.Duration, s Settlement) {
			var ids []ReservationID
			for range 10 {
				ids = append(ids, r.admitted("chat", 10, nil))
			}
			r.pass(firstToken)
			for _, id := range ids {
				r.FirstToken(id)
				r.Settle(id, s)
				r.FirstToken(id) // One that comes too late is ignored.
			}
			r.pass(time.Second - firstToken)
		}
		for range 20 {
			second(100*time.Millisecond, Settlement{})
		}
		require.Equal(t, 1.0, r.factor(), name)
		second(bad.firstToken, bad.settlement)
		r.pass(time.Second)
		assert.Less(t, r.factor(), 1.0, name)
	}
}
