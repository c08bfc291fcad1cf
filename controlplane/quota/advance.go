package quota

import "math"

// EventKind is something that happens to a reservation with no call of its own.
type EventKind uint8

const (
	// Granted means that a request that waited is admitted.
	Granted EventKind = iota + 1
	// TimedOut means that it is refused. Its reservation has ended.
	TimedOut
	// Expired means that the reservation was not renewed. Its slot is free, and its tokens stay charged.
	Expired
	// Preempted is Expired, for a request whose slot has gone to a realtime one.
	Preempted
	// Forgotten means that an expired reservation can no longer be settled. Its estimate is final.
	Forgotten
)

// Event is a change that no call asked for.
type Event struct {
	Kind        EventKind
	Reservation ID
	Usage       Usage // what the reservation holds
	// These are for a request that waited.
	MaxOutput Tokens
	Refusal   Refusal
	Standings Standings
}

// Due returns when Advance next has work. Any other call may bring that forward.
func (e *Engine) Due() Instant {
	due, q := Instant(math.MaxInt64), &e.queue
	if len(q.vacancies) > 0 || e.reservations.expired.length > maxExpired {
		return 0
	}
	if len(q.due) > 0 {
		due = q.due[0].key
	}
	if len(q.deadlines) > 0 {
		due = min(due, q.deadlines[0].key)
	}
	if r := e.reservations.open.first; r != nil {
		due = min(due, r.deadline)
	}
	if r := e.reservations.expired.first; r != nil {
		due = min(due, r.deadline)
	}
	return due
}

// Advance returns the next thing that has come due, or false if there is none.
func (e *Engine) Advance(now Instant) (Event, bool) {
	open, expired := &e.reservations.open, &e.reservations.expired
	if r := expired.first; r != nil && (r.deadline <= now || expired.length > maxExpired) {
		event := Event{Kind: Forgotten, Reservation: r.id, Usage: r.usage}
		r.forfeitBudgets(now)
		e.end(now, r, r.usage)
		return event, true
	}
	if r := open.first; r != nil && r.deadline <= now {
		return e.expire(now, r, Expired), true
	}
	for line, called := e.queue.nextLine(now); line != nil; line, called = e.queue.nextLine(now) {
		if event, happened := e.serve(now, line, called); happened {
			return event, true
		}
	}
	if late := e.queue.deadlines; len(late) > 0 && late[0].key <= now {
		return e.giveUp(now, late[0].value), true
	}
	return Event{}, false
}

func (e *Engine) expire(now Instant, r *reservation, kind EventKind) Event {
	r.path.settle(now, r, &r.held, true)
	r.unlink()
	e.reservations.expired.push(r, now.Add(settleGrace))
	e.queue.wakeTenant(now, r.route.tenant)
	return Event{Kind: kind, Reservation: r.id, Usage: r.usage}
}

// ExpireAll makes every reservation's estimate due to become final, before a stop.
func (e *Engine) ExpireAll(now Instant) {
	for e.reservations.open.first != nil {
		e.expire(now, e.reservations.open.first, Expired)
	}
	for r := e.reservations.expired.first; r != nil; r = r.next {
		r.deadline = now
	}
}
