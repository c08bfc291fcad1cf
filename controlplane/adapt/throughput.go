package adapt

import "math"

const (
	// sizeMemory is the number of requests over which their usual size is taken.
	sizeMemory = 200
	// capacityMemory is the number of seconds over which capacity is taken.
	capacityMemory = 4
	// A new measurement starts from the old one, which weighs as much as priorRequests, so that a
	// second in which a small server ends no request does not read as no capacity.
	priorRequests, mostPrior = 10, 10.0
)

// mean is a weighted mean that can forget.
type mean struct{ sum, weight float64 }

func (m *mean) add(sum, weight, memory float64) {
	keep := math.Exp(-weight / memory)
	m.sum, m.weight = m.sum*keep+sum, m.weight*keep+weight
}

func (m *mean) value() float64 {
	if m.weight == 0 {
		return 0
	}
	return m.sum / m.weight
}

// throughput measures a server's work as a part of the pool's limits.
type throughput struct {
	size     mean    // of a request, in seconds of the tightest rate
	requests mean    // taken up each second
	running  float64 // of the requests in flight, at the last round
	atFull   mean    // the pace while overloaded
}

// measure returns the server's pace in a round, and the seconds that its queue will take.
func (t *throughput) measure(r Round, load Load) (pace, wait float64) {
	seconds, served := r.Elapsed.Seconds(), float64(r.Settled-r.Rejected)
	t.size.add(r.RateUse*seconds, served, sizeMemory)

	// Requests end long after a server has slowed, but it takes up fewer at once.
	begun, waitingPart := served, 0.0
	if load.Waiting > 0 {
		waitingPart = load.Waiting / (load.Waiting + load.Running)
	}
	queued := waitingPart * float64(r.InFlight)
	running := float64(r.InFlight) - queued
	if load.Waiting+load.Running > 0 {
		begun = max(served+running-t.running, 0)
	}
	t.running = running
	t.requests.add(begun, seconds, 1)
	return max(begun*t.size.value()/seconds, r.SlotUse*(1-waitingPart)), queued / max(t.requests.value(), 1)
}

// expect starts a new measurement of capacity.
func (t *throughput) expect(capacity float64) {
	seconds := min(priorRequests*t.size.value()/capacity, mostPrior)
	if t.size.weight == 0 {
		seconds = mostPrior // No request has ended yet, so the pace is not known.
	}
	t.atFull = mean{capacity * seconds, seconds}
}

// capacity takes the pace of an overloaded round.
func (t *throughput) capacity(seconds, pace float64) float64 {
	t.atFull.add(pace*seconds, seconds, capacityMemory)
	return t.atFull.value()
}
