package quota

import "time"

// round visits all the members of a set at intervals, a few at a time.
type round[T comparable] struct {
	members []T
	left    int // to visit in this round
	next    Instant
}

// step visits up to n members, and drops those that keep rejects. It reports whether the round has more.
func (r *round[T]) step(now Instant, every time.Duration, n int, keep func(T) bool) bool {
	if r.left == 0 && now >= r.next {
		r.left, r.next = len(r.members), now.Add(every)
	}
	for ; r.left > 0 && n > 0; n-- {
		r.left--
		if last := len(r.members) - 1; !keep(r.members[r.left]) {
			r.members[r.left] = r.members[last]
			clear(r.members[last:])
			r.members = r.members[:last]
		}
	}
	return r.left > 0
}

// Tend fits leases to their demand, and drops customers that are at rest. It does about n of each,
// and reports whether there is more to do now. Call it several times a second.
func (e *Engine) Tend(now Instant, n int) bool {
	leases := e.book.tended.step(now, tendEvery, n, func(t *tab) bool { return t.tend(now) })
	return e.customers.step(now, sweepEvery, n, func(c *customer) bool { return c.stays(now) }) || leases
}
