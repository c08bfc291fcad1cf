package quota

import (
	"time"

	"github.com/weir/weir/controlplane/policy"
)

const (
	// maxQueued bounds one tenant's waiting requests.
	maxQueued = 4096
	// shareWait is how long a request within its share waits for a slot that another has borrowed,
	// whatever its max_wait. The alternative is a 429 because of a neighbour.
	shareWait = 30 * time.Second
	// minRecheck is the shortest sleep of a line that is not about to be served.
	minRecheck = 20 * time.Millisecond
)

// queue is every request that waits. Only the first of each line is ever looked at.
type queue struct {
	deadlines heap[Instant, *reservation]
	due       heap[Instant, *route] // lines, by when to look at them again
	vacancies []*hall               // those with both a free slot and a line
}

// line is the requests that wait on one route, by priority.
type line struct {
	waiting [policy.Priorities]reservationList
	demands [policy.Priorities]amounts
	due     place
	called  bool // it has preempted a request, so the slot is its own
}

func (l *line) first() *reservation {
	for p := policy.Realtime; p >= policy.Batch; p-- {
		if r := l.waiting[p].first; r != nil {
			return r
		}
	}
	return nil
}

// patience returns how long a request may wait, or zero if it cannot make it in that time.
func patience(req *Request, v *verdict) time.Duration {
	limit := req.MaxWait
	if !req.MayWait || req.Tenant.queued >= maxQueued || v.soonest == Never {
		return 0
	}
	if v.wantsOnlySeat() && !v.beyond {
		limit = max(limit, shareWait)
	}
	if req.Deadline > 0 {
		limit = min(limit, req.Deadline)
	}
	if v.soonest > limit && !v.mayPreempt(req.Priority) {
		return 0
	}
	return limit
}

func (v *verdict) mayPreempt(priority policy.Priority) bool {
	return priority == policy.Realtime && v.wantsOnlySeat() && v.seat.hall.pool.preempt
}

func (q *queue) add(now Instant, r *reservation, deadline Instant) {
	if r.route.line == nil {
		r.route.line = new(line)
	}
	r.likely = r.route.tenant.habits.likely(r.usage, r.choices)
	r.route.line.waiting[r.priority].push(r, deadline)
	q.deadlines.set(&r.inQueue, r, deadline, float64(r.id.Ticket))
	q.count(now, r, +1)
}

// remove leaves the reservation on its line's list, for the caller to move or release.
func (q *queue) remove(now Instant, r *reservation) {
	q.deadlines.remove(&r.inQueue)
	q.count(now, r, -1)
}

func (q *queue) count(now Instant, r *reservation, change int64) {
	likely := r.held
	likely.setUsage(r.likely)
	r.route.line.demands[r.priority].add(&likely, change)
	r.route.tenant.queued += int(change)
	if r.route.Pool != nil {
		r.route.Pool.queued += change
	}
	q.wake(r.route, now)
}

// wake has a line looked at again. Lines that are due together go by their first request's age.
func (q *queue) wake(r *route, at Instant) {
	if first := r.line.first(); first != nil {
		q.due.set(&r.line.due, r, at, float64(first.id.Ticket))
	}
}

// wakeTenant follows a refund, or the freeing of a slot.
func (q *queue) wakeTenant(now Instant, t *Tenant) {
	if t.queued > 0 {
		for r := &t.route; r != nil; r = r.next {
			if r.line != nil {
				q.wake(r, now)
			}
		}
	}
}

// nextLine returns a line to look at, and whether a hall has called it.
func (q *queue) nextLine(now Instant) (r *route, called bool) {
	if len(q.due) > 0 && q.due[0].key <= now {
		return q.due[0].value, q.due[0].value.line.called
	}
	for last := len(q.vacancies) - 1; last >= 0; last-- {
		h := q.vacancies[last]
		if len(h.waiting) > 0 && h.taken < h.size {
			return h.waiting[0].value, true
		}
		h.vacant, q.vacancies = false, q.vacancies[:last]
	}
	return nil, false
}

// serve admits the first request of a line, or preempts for it, or says what it is waiting for.
func (e *Engine) serve(now Instant, route *route, called bool) (Event, bool) {
	e.queue.due.remove(&route.line.due)
	if route.hall != nil {
		route.hall.waiting.remove(&route.inHall)
	}
	route.hall, route.line.called = nil, false
	r := route.line.first()
	if r == nil {
		return Event{}, false
	}
	v := e.recheck(now, r, called)
	switch {
	case v.fits():
		e.queue.remove(now, r)
		r.unlink()
		e.start(now, r, true)
		return e.decided(now, r, Granted, Refusal{}), true
	case v.soonest == Never:
		return e.giveUp(now, r), true
	case v.timed > 0:
		// A share fills faster than it promised when others stop asking.
		e.queue.wake(route, now.Add(min(v.timed, max(v.timed/4, minRecheck))))
	case v.wantsOnlySeat():
		if hall := v.seat.hall; v.mayPreempt(r.priority) && hall.taken >= hall.size {
			if victim := v.seat.victim(&e.reservations); victim != nil {
				event := e.expire(now, victim, Preempted)
				route.line.called = true
				e.queue.wake(route, -1) // Before any other line can take the slot.
				return event, true
			}
		}
		v.seat.enqueue(route, r.priority)
	}
	return Event{}, false
}

func (e *Engine) recheck(now Instant, r *reservation, called bool) verdict {
	return e.refresh(now, r.route).path.check(now, &demand{expected: r.held, retry: r.retry, called: called})
}

// giveUp refuses a request that has been waiting.
func (e *Engine) giveUp(now Instant, r *reservation) Event {
	e.queue.remove(now, r)
	d := demand{expected: r.held, retry: r.retry}
	// It may fit by itself, and have waited only for those before it.
	r.route.ahead(r.priority, &d.ahead)
	v := e.refresh(now, r.route).path.check(now, &d)
	if v.fits() {
		r.unlink()
		e.start(now, r, true)
		return e.decided(now, r, Granted, Refusal{})
	}
	event := e.decided(now, r, TimedOut, v.refusal)
	e.reservations.release(r)
	return event
}

func (e *Engine) decided(now Instant, r *reservation, kind EventKind, refusal Refusal) Event {
	event := Event{Kind: kind, Reservation: r.id, Usage: r.usage, Refusal: refusal}
	r.route.path[:r.route.own].tightest(now, &event.Standings)
	return event
}
