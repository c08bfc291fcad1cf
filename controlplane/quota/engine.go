// Package quota decides whether a request fits its limits, and keeps the reservations of those that do.
//
// It has no I/O, no clock and no goroutine: time is an argument, and never goes back. An Engine and
// its tenants are not safe for concurrent use.
package quota

import (
	"iter"

	"github.com/weir/weir/controlplane/policy"
)

// MaxChoices is the most outputs that one request may ask for.
const MaxChoices = 1 << 20

// Engine holds every meter and reservation. The zero Engine has no tenants; see Prepare.
type Engine struct {
	tenants      map[string]*Tenant
	reservations reservations
}

// Request is what is known before the model is called. No count is negative or past its maximum.
type Request struct {
	Tenant    *Tenant
	Input     Tokens
	MaxOutput Tokens // for each choice; zero if none is stated
	Choices   int
}

// Decision is the engine's answer to a Request.
type Decision struct {
	// Reservation is zero if the request was refused.
	Reservation ID
	Reserved    Usage
	// Refusal is also set where `enforce: false` let the request through.
	Refusal   Refusal
	Standings Standings
}

// Admit checks every limit on the request's path, then takes from all of them or from none.
func (e *Engine) Admit(now Instant, req *Request, decision *Decision) {
	tenant := req.Tenant
	expected := tenant.habits.expect(req)
	var d demand
	d.set(expected)

	*decision = Decision{Refusal: tenant.path.check(now, &d)}
	if fits := decision.Refusal.Limit == nil; fits || tenant.observe {
		r := e.reservations.create()
		r.tenant, r.held, r.usage, r.choices = tenant, d.expected, expected, req.Choices
		// What would have been refused takes nothing, so that later decisions are also those
		// that enforcement would have made.
		if fits {
			r.path = tenant.path
			r.path.take(now, ticket(r.id.Ticket), &r.held)
		}
		e.reservations.open.push(r, now.Add(ReservationLife))
		decision.Reservation, decision.Reserved = r.id, expected
	}
	tenant.path.tightest(now, &decision.Standings)
}

// Renew extends an open reservation, and charges what the request has used beyond it.
func (e *Engine) Renew(now Instant, id ID, soFar Usage) bool {
	r := e.reservations.find(id)
	if r == nil || r.list != &e.reservations.open {
		return false
	}
	// Until the end a gateway knows the input no better than it did at the start.
	r.usage.Output = max(r.usage.Output, soFar.Output)
	var used amounts
	used.setUsage(r.usage)
	r.path.charge(now, &r.held, &used)

	r.unlink()
	e.reservations.open.push(r, now.Add(ReservationLife))
	return true
}

// Settle replaces a reservation, open or expired, with real usage. It reports false, and does
// nothing, if the reservation has already ended. Only reported usage shapes later reservations.
func (e *Engine) Settle(now Instant, id ID, usage Usage, reported bool) bool {
	r := e.reservations.find(id)
	if r == nil {
		return false
	}
	if reported && usage != (Usage{}) {
		r.tenant.habits.learn(usage, r.choices)
	}
	e.end(now, r, usage)
	return true
}

// Report charges one request's usage that had no reservation.
func (e *Engine) Report(now Instant, tenant *Tenant, usage Usage) {
	var held, used amounts
	used[policy.Requests] = 1
	used.setUsage(usage)
	tenant.path.charge(now, &held, &used)
}

func (e *Engine) end(now Instant, r *reservation, usage Usage) {
	var used amounts
	used.setUsage(usage)
	r.path.charge(now, &r.held, &used)
	open := r.list == &e.reservations.open
	r.path.settle(now, ticket(r.id.Ticket), &r.held, &used, func(resource policy.Resource) bool {
		return open || resource != policy.Concurrency
	})
	e.reservations.release(r)
}

// EventKind is something that the passing of time does to a reservation.
type EventKind uint8

const (
	// Expired means that the reservation was not renewed. Its slot is free, and its tokens stay charged.
	Expired EventKind = iota + 1
	// Forgotten means that an expired reservation can no longer be settled. Its estimate is final.
	Forgotten
)

// Event is a change that no call asked for.
type Event struct {
	Kind        EventKind
	Reservation ID
	Usage       Usage
}

// Advance yields what has come due. Events that the caller does not take stay due.
func (e *Engine) Advance(now Instant) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		open, expired := &e.reservations.open, &e.reservations.expired
		for {
			var event Event
			if r := expired.first; r != nil && (r.deadline <= now || expired.length > maxExpired) {
				event = Event{Forgotten, r.id, r.usage}
				e.end(now, r, r.usage)
			} else if r := open.first; r != nil && r.deadline <= now {
				event = Event{Expired, r.id, r.usage}
				e.expire(now, r)
			} else {
				return
			}
			if !yield(event) {
				return
			}
		}
	}
}

func (e *Engine) expire(now Instant, r *reservation) {
	r.path.settle(now, ticket(r.id.Ticket), &r.held, &r.held, func(resource policy.Resource) bool {
		return resource == policy.Concurrency
	})
	r.unlink()
	e.reservations.expired.push(r, now.Add(settleGrace))
}
