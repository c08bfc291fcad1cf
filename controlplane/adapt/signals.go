package adapt

const (
	// A queue is overload once it is longWait seconds long, and deepQueue requests deep on each server.
	// On a small server, half as deep as what it runs will do, down to leastQueue.
	longWait, deepQueue, leastQueue = 0.2, 5, 2
	// The KV cache presses from cacheFilling on, and is overload at cacheFull.
	cacheFilling, cacheFull = 0.80, 0.95

	// rejectedPart of the answers are 429 or 503 when a server is overloaded.
	rejectedPart = 0.05
	// The usual part is over rejectedMemory answers, and allows for at most mostUsualRejected.
	rejectedMemory, mostUsualRejected = 200, 0.5
	// leastEvents is how many late or rejected answers it takes, within about tallyLife seconds.
	leastEvents, tallyLife = 3, 5
)

// pressure is 0 for a server at ease, and 1 or more for an overloaded one.
func (l Load) pressure(wait float64) float64 {
	queue := min(wait/longWait, l.Waiting/min(max(l.Running/2, leastQueue), deepQueue))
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

// rejections judges the server's 429s and 503s.
type rejections struct {
	tally            tally
	part             mean    // of the answers
	lasted, sinceOne float64 // seconds
}

// many ends a round. Rejections that outlast every cut are not about load, as when one tenant asks
// for a model that is down. They become the usual, so that its neighbours do not go on paying.
func (j *rejections) many(r Round) bool {
	seconds, bad, all := r.Elapsed.Seconds(), float64(r.Rejected), float64(r.Settled)
	j.lasted, j.sinceOne = j.lasted+seconds, j.sinceOne+seconds
	if bad > 0 {
		j.sinceOne = 0
	} else if j.sinceOne > tallyLife {
		*j = rejections{sinceOne: j.sinceOne}
	}
	j.part.add(bad, all, rejectedMemory)
	allowed := rejectedPart
	if j.lasted > relearnAfter {
		allowed += min(2*j.part.value(), mostUsualRejected)
	}
	return j.tally.exceeds(allowed, seconds, bad, all)
}
