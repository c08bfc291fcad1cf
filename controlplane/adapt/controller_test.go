package adapt

import (
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const floor = 0.1

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

// plant is a server with slots behind a saturated pool, whose one limit is fullRate requests a second.
// A request takes 2 s on average, so 100 slots would just carry the limit.
type plant struct {
	Controller
	slots int
	// Its signals: a metrics page, first tokens, and 429s in place of a queue.
	metrics, streams, rejects bool

	random        *rand.Rand
	now           time.Duration
	queue, ending []time.Duration
	factor, owed  float64
}

const (
	fullRate = 50
	tick     = 10 * time.Millisecond
)

func (p *plant) run(seconds int) (factors []float64) {
	if p.random == nil {
		p.random, p.factor = rand.New(rand.NewPCG(1, 2)), 1
	}
	for range seconds {
		round := Round{Elapsed: Interval}
		for range Interval / tick {
			p.tick(&round)
		}
		round.InFlight = int64(len(p.queue) + len(p.ending))
		round.RateUse = float64(round.Settled-round.Rejected) / fullRate
		if p.metrics {
			round.Load = &Load{Waiting: float64(len(p.queue)), Running: float64(len(p.ending))}
		}
		p.factor = p.Step(round, floor)
		factors = append(factors, p.factor)
	}
	return factors
}

func (p *plant) tick(round *Round) {
	p.now += tick
	running := len(p.ending)
	p.ending = slices.DeleteFunc(p.ending, func(at time.Duration) bool { return at <= p.now })
	round.Settled += int64(running - len(p.ending))
	for p.owed += p.factor * fullRate * tick.Seconds(); p.owed >= 1; p.owed-- {
		if p.rejects && len(p.ending) >= p.slots {
			round.Settled++
			round.Rejected++
		} else {
			p.queue = append(p.queue, p.now)
		}
	}
	for ; len(p.queue) > 0 && len(p.ending) < p.slots; p.queue = p.queue[1:] {
		p.ending = append(p.ending, p.now+time.Second+time.Duration(p.random.Int64N(int64(2*time.Second))))
		if p.streams {
			p.FirstToken(1000, p.now-p.queue[0]+50*time.Millisecond, false)
		}
	}
}

func TestEachSignalAloneFindsTheCapacityAndRecovers(t *testing.T) {
	for name, p := range map[string]*plant{"queue": {metrics: true}, "first token": {streams: true}, "429": {rejects: true}} {
		t.Run(name, func(t *testing.T) {
			p.slots = 120
			require.Equal(t, 1.0, slices.Min(p.run(30)))
			p.slots = 60
			p.run(30)
			// With no realtime to steer by, the factor probes on either side of the capacity.
			const capacity = 0.6
			var sum float64
			for _, factor := range p.run(120) {
				require.InEpsilon(t, capacity, factor, 0.25)
				sum += factor
			}
			assert.InDelta(t, 0.93*capacity, sum/120, 0.07*capacity)
			p.slots = 120
			assert.Equal(t, 1.0, p.run(30)[29])
		})
	}
}

func TestStaleLoadNeverLowersTheFactorAndThenReturnsItToOne(t *testing.T) {
	p := &plant{slots: 30, metrics: true}
	last := p.run(20)[19]
	require.Less(t, last, 0.5)
	p.metrics = false
	factors := p.run(int(StaleAfter / Interval))
	assert.True(t, slices.IsSorted(append([]float64{last}, factors...)))
	assert.Less(t, factors[0], 0.5, "one lost scrape keeps the cut")
	assert.Equal(t, 1.0, p.factor)
}

// hold steps through rounds at half the limit, with 20 first tokens in each, and returns the last factor.
func hold(c *Controller, rounds int, load Load, input int64, firstToken time.Duration) (factor float64) {
	for range rounds {
		for range 20 {
			c.FirstToken(input, firstToken, false)
		}
		factor = c.Step(Round{Elapsed: Interval, Load: &load, Settled: 20, InFlight: 20, RateUse: 0.5}, floor)
	}
	return factor
}

func TestOnlyOverloadLowersTheFactor(t *testing.T) {
	const usual = 200 * time.Millisecond
	for name, c := range map[string]struct {
		load       Load
		input      int64
		firstToken time.Duration
		lowers     bool
	}{
		"busy GPU":                  {Load{GPU: 1}, 1000, usual, false},
		"somewhat late":             {Load{}, 1000, usual * 5 / 2, false},
		"somewhat late, busy GPU":   {Load{GPU: 1}, 1000, usual * 5 / 2, true},
		"late":                      {Load{}, 1000, usual * 4, true},
		"as late, for long prompts": {Load{}, 50_000, usual * 4, false},
		"filling cache":             {Load{KVCache: 0.9}, 1000, usual, false},
		"full cache":                {Load{KVCache: 0.97}, 1000, usual, true},
		"one request waits":         {Load{Waiting: 1, Running: 19}, 1000, usual, false},
	} {
		var controller Controller
		hold(&controller, 30, Load{}, 1000, usual)
		assert.Equal(t, c.lowers, hold(&controller, 3, c.load, c.input, c.firstToken) < 1, name)
	}
}

func TestSlowerModelBecomesTheUsual(t *testing.T) {
	var c Controller
	hold(&c, 30, Load{}, 1000, 100*time.Millisecond)
	require.Less(t, hold(&c, relearnAfter, Load{}, 1000, time.Second), 0.5)
	assert.Equal(t, 1.0, hold(&c, 30, Load{}, 1000, time.Second))
}

func TestRealtimeThatNoCutHelpsCostsBoundedCapacityForABoundedTime(t *testing.T) {
	var c Controller
	hold(&c, 30, Load{}, 1000, 100*time.Millisecond)
	cut := hold(&c, 10, Load{KVCache: 1}, 1000, 100*time.Millisecond)
	var factors []float64
	for range 90 {
		c.FirstToken(1000, 250*time.Millisecond, true)
		factors = append(factors, hold(&c, 1, Load{}, 1000, 250*time.Millisecond))
	}
	assert.InEpsilon(t, leastKept*cut/margin, slices.Min(factors), 0.05)
	assert.Equal(t, 1.0, factors[89])
}

func TestStray429sLowerNothing(t *testing.T) {
	var c Controller
	for range 60 {
		require.Equal(t, 1.0, c.Step(Round{Elapsed: Interval, Settled: 100, Rejected: 4, RateUse: 0.5}, floor))
	}
}

func TestRejectionsThatNoCutCuresBecomeTheUsualUnlessTheyAreMost(t *testing.T) {
	for rejected, want := range map[int64]float64{20: 1, 90: floor} {
		var c Controller
		factor := 1.0
		for range 70 {
			factor = c.Step(Round{Elapsed: Interval, Settled: 100, Rejected: rejected, RateUse: factor * float64(100-rejected) / 100}, floor)
		}
		assert.Equal(t, want, factor)
	}
}

func TestFactorStaysBetweenTheFloorAndOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c Controller
		count, part := rapid.Int64Range(0, 1000), rapid.Float64Range(0, 1)
		for range 50 {
			r := Round{
				Elapsed:  time.Duration(rapid.Int64Range(1, int64(time.Hour)).Draw(t, "elapsed")),
				Rejected: count.Draw(t, "rejected"), InFlight: count.Draw(t, "in flight"),
				RateUse: 3 * part.Draw(t, "rate"), SlotUse: part.Draw(t, "slots"),
			}
			r.Settled = r.Rejected + count.Draw(t, "served")
			if rapid.Bool().Draw(t, "read") {
				r.Load = &Load{100 * part.Draw(t, "waiting"), 100 * part.Draw(t, "running"), part.Draw(t, "cache"), part.Draw(t, "gpu")}
			}
			factor := c.Step(r, floor)
			require.True(t, floor <= factor && factor <= 1, factor)
		}
	})
}
