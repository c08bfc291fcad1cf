package adapt

import (
	"cmp"
	"time"
)

const (
	// StaleAfter is how long a cut outlasts the last reading of the load that caused it.
	StaleAfter = 5 * Interval

	// margin is the part of its capacity that a server is given. At all of it, a queue never drains.
	margin = 0.9
	// A queue is worked off over drainTime, by giving up at most mostDrain of the capacity.
	drainTime, mostDrain = 2.0, 0.5

	// Below overload the factor is steered to keep the pressure at restingPressure, by trimGain a second.
	restingPressure, trimGain = 0.1, 0.02
	// Only more traffic shows whether capacity is back. After probeAfter seconds of no pressure,
	// growth gains probeGain each second, up to mostGrowth.
	probeAfter, probeGain, mostGrowth = 4.0, 0.005, 0.15
)

// Round is what a pool did since the last Step.
type Round struct {
	Elapsed time.Duration
	// Load is nil if no page was read.
	Load *Load
	// Rejected counts the settled requests to which the server answered 429 or 503.
	Settled, Rejected int64
	InFlight          int64
	// RateUse is what was settled, as a part of the tightest rate; SlotUse is InFlight, as a part of
	// the concurrency. Both are of the unscaled limits.
	RateUse, SlotUse float64
}

// Controller finds a pool's factor. An overloaded server works as fast as it can, so its throughput
// is its capacity, and the factor jumps to that. The zero Controller is ready, at a factor of 1.
type Controller struct {
	factor     float64 // before any draining of a queue; zero until the first Step
	throughput throughput
	latency    latency
	rejections tally

	overloaded bool
	calm       float64       // seconds with no pressure
	unread     time.Duration // since the last Load
	loadCaused bool          // whether a Load showed the last overload
}

// FirstToken notes how long the server took to begin its answer to a prompt of some size.
func (c *Controller) FirstToken(input int64, after time.Duration) { c.latency.add(input, after) }

// Step ends a round, and returns the factor: from floor to 1.
func (c *Controller) Step(r Round, floor float64) float64 {
	c.factor = cmp.Or(c.factor, 1)
	seconds, factor := r.Elapsed.Seconds(), c.factor
	var load Load
	if c.unread += r.Elapsed; r.Load != nil {
		load, c.unread = *r.Load, 0
	}
	pace, wait := c.throughput.measure(r, load)
	pressure := load.pressure(wait)
	slow, rejecting := c.latency.slow(seconds, load.GPU), c.rejecting(r)

	drain, wasOverloaded := 0.0, c.overloaded
	c.overloaded = (pressure >= 1 || slow || rejecting) && r.Settled+r.InFlight > 0
	switch {
	case c.overloaded:
		if !wasOverloaded {
			c.throughput.expect(factor / margin)
		}
		capacity := c.throughput.capacity(seconds, pace)
		factor, drain = margin*capacity, min(wait/drainTime, mostDrain)
		if pressure < 1 {
			factor = min(factor, c.factor) // These signals lag, so they may lower the factor but not raise it.
		}
		c.calm, c.loadCaused = 0, pressure >= 1
	case c.loadCaused && c.unread >= StaleAfter:
		factor, c.loadCaused = 1, false
	case c.loadCaused && r.Load == nil: // Nothing new is known.
	default:
		factor *= 1 + min(seconds, 2)*c.growth(seconds, min(pressure, 1))
	}
	c.factor = min(max(factor, floor), 1)
	return min(max(factor*(1-drain), floor), 1)
}

// growth is how much the factor should change in a second, while the server is not overloaded.
func (c *Controller) growth(seconds, pressure float64) float64 {
	if c.calm += seconds; pressure > restingPressure {
		c.calm = 0
	}
	if c.factor == 1 {
		return 0 // Only overload starts a cut.
	}
	return trimGain*(restingPressure-pressure) + min(probeGain*max(c.calm-probeAfter, 0), mostGrowth)
}
