package adapt

import (
	"math/bits"
	"time"
)

const (
	// A queue is overload once it is both this many seconds long, and this deep on each server.
	longWait, deepQueue = 0.2, 2
	// The KV cache presses from cacheFilling on, and is overload at cacheFull.
	cacheFilling, cacheFull = 0.80, 0.95

	// A first token is late at lateRatio times the usual time. A busy GPU is no overload, as one
	// request can keep it so, but it makes lateWhenBusy enough.
	lateRatio, lateWhenBusy, busyGPU = 3, 2, 0.9
	// leastLate keeps a fast server's jitter from counting.
	leastLate = 100 * time.Millisecond
	// The usual time is over usualMemory first tokens, and is trusted from leastUsual on.
	usualMemory, leastUsual = 500, 20
	// relearnAfter is the seconds after which slowness that no cut has cured becomes the usual.
	relearnAfter = 30

	// rejectedPart of the answers are 429 or 503 when a server is overloaded.
	rejectedPart = 0.05
	// leastEvents is how many late or rejected answers it takes, within about tallyLife seconds.
	leastEvents, tallyLife = 3, 5
)

// pressure is 0 for a server at ease, and 1 or more for an overloaded one.
func (l Load) pressure(wait float64) float64 {
	queue := min(wait/longWait, l.Waiting/deepQueue)
	return max(queue, (l.KVCache-cacheFilling)/(cacheFull-cacheFilling))
}

// tally gathers rounds until they have enough bad answers to judge by.
type tally struct{ bad, all, age float64 }

// exceeds adds a round, and reports whether more than a part of the answers were bad.
func (t *tally) exceeds(part, seconds, bad, all float64) bool {
	t.bad, t.all, t.age = t.bad+bad, t.all+all, t.age+seconds
	enough := t.bad >= leastEvents
	exceeds := enough && t.bad > part*t.all
	if enough || t.bad == 0 || t.age >= tallyLife {
		*t = tally{}
	}
	return exceeds
}

func (c *Controller) rejecting(r Round) bool {
	return c.rejections.exceeds(rejectedPart, r.Elapsed.Seconds(), float64(r.Rejected), float64(r.Settled))
}

// latency compares each time to first token with the usual one for a prompt of that size.
type latency struct {
	usual [bits.UintSize + 1]mean // in seconds, by the size's power of two
	// These count the round's first tokens.
	all, late, lateIfBusy float64
	tally                 tally
	slowFor               float64 // seconds
}

func (l *latency) add(input int64, after time.Duration) {
	usual := &l.usual[bits.Len(uint(input))]
	isLate := func(ratio float64) bool {
		return usual.weight >= leastUsual && after.Seconds() > max(ratio*usual.value(), usual.value()+leastLate.Seconds())
	}
	l.all++
	if isLate(lateRatio) {
		l.late++
	}
	if isLate(lateWhenBusy) {
		l.lateIfBusy++
	}
	switch {
	case l.slowFor > relearnAfter:
		usual.add(after.Seconds(), 1, leastUsual)
	case l.slowFor == 0:
		usual.add(after.Seconds(), 1, usualMemory)
	}
}

// slow ends a round, and reports whether most first tokens were late.
func (l *latency) slow(seconds, gpu float64) bool {
	late := l.late
	if gpu >= busyGPU {
		late = l.lateIfBusy
	}
	slow := l.tally.exceeds(0.5, seconds, late, l.all)
	if late > l.all/2 {
		l.slowFor += seconds
	} else if l.all > 0 {
		l.slowFor = 0
	}
	l.all, l.late, l.lateIfBusy = 0, 0, 0
	return slow
}
