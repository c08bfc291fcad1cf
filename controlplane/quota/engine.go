// Package quota decides whether a request fits its limits, keeps the reservations of those that do,
// and queues those that soon will.
//
// It has no I/O, no clock and no goroutine: time is an argument, and never goes back. An Engine, its
// tenants and its pools are not safe for concurrent use.
package quota

import (
	"time"

	"github.com/weir/weir/controlplane/policy"
)

// MaxChoices is the most outputs that one request may ask for.
const MaxChoices = 1 << 20

// Engine holds every meter and reservation. The zero Engine has no tenants; see Prepare.
type Engine struct {
	tenants      map[string]*Tenant
	pools        map[string]*Pool
	epoch        uint64 // counts the policies committed
	reservations reservations
	admitted     ticket
	queue        queue
}

// Request is what is known before the model is called. No count is negative or past its maximum.
type Request struct {
	Tenant *Tenant
	Target Target
	// Fallbacks are tried in order while the pool before is full.
	Fallbacks []Target

	Input     Tokens
	MaxOutput Tokens // for each choice; zero if none is stated
	Choices   int

	Priority policy.Priority
	// MayWait says that the caller listens for events, so the request can be queued or preempted.
	MayWait bool
	MaxWait time.Duration
	// Deadline, if above zero, is the longest that the caller can wait for any reason.
	Deadline time.Duration
	// Retry says that the request has been admitted before, to a pool that failed.
	Retry bool
}

// Decision is the engine's answer to a Request: admitted, queued or refused.
type Decision struct {
	// Reservation is zero if the request was refused.
	Reservation ID
	Reserved    Usage
	// Target is 0 for the request's own, and n for its nth fallback.
	Target int
	// MaxWait is above zero if the request is queued. An event will end the wait within that time.
	MaxWait time.Duration
	// Refusal is also set where `enforce: false` let the request through.
	Refusal   Refusal
	Standings Standings
}

// Admit checks every limit on the request's path, then takes from all of them or from none.
func (e *Engine) Admit(now Instant, req *Request, decision *Decision) {
	var d demand
	expected := d.set(req)
	route, target, v := e.choose(now, req, &d)
	*decision = Decision{Target: target}

	var wait time.Duration
	if !v.fits() {
		if wait = patience(req, &v); wait == 0 {
			decision.Refusal = v.refusal
		}
	}
	if refused := decision.Refusal.Limit != nil; !refused || req.Tenant.observe {
		r := e.reservations.create()
		r.route, r.held, r.usage, r.estimate, r.choices = route, d.expected, expected, req.Input, req.Choices
		r.priority, r.retry, r.listens = req.Priority, req.Retry, req.MayWait
		decision.Reservation, decision.Reserved = r.id, expected
		if wait > 0 && !req.Tenant.observe {
			decision.MaxWait = wait
			e.queue.add(now, r, now.Add(wait))
		} else {
			// What would have been refused takes nothing, so that later decisions are also those
			// that enforcement would have made.
			e.start(now, r, !refused)
		}
	}
	route.path[:route.own].tightest(now, &decision.Standings)
}

// Fits reports whether Admit would admit the request at once. It takes nothing.
func (e *Engine) Fits(now Instant, req *Request) bool {
	var d demand
	d.set(req)
	_, _, v := e.choose(now, req, &d)
	return v.fits()
}

// set returns the usage that the demand stands for.
func (d *demand) set(req *Request) Usage {
	expected := req.Tenant.habits.expect(req, req.Tenant.reserveMaximum)
	d.expected[policy.Requests], d.expected[policy.Concurrency], d.retry = 1, 1, req.Retry
	d.expected.setUsage(expected)
	d.least.setUsage(Usage{Input: min(expected.Input, req.Input)})
	return expected
}

// choose returns the first target that fits, or else the one that will fit soonest. A fallback is
// for a full pool, and is no way around the tenant's own limits.
func (e *Engine) choose(now Instant, req *Request, d *demand) (best *route, target int, v verdict) {
	best = e.route(now, req.Tenant, &req.Target)
	best.ahead(req.Priority, &d.ahead)
	v = best.path.check(now, d)
	for i := 0; i < len(req.Fallbacks) && !v.fits() && !v.own; i++ {
		next := e.route(now, req.Tenant, &req.Fallbacks[i])
		next.ahead(req.Priority, &d.ahead)
		if other := next.path.check(now, d); other.soonest < v.soonest && !other.own {
			best, target, v = next, i+1, other
		}
	}
	return best, target, v
}

func (e *Engine) start(now Instant, r *reservation, take bool) {
	e.reservations.open.push(r, now.Add(ReservationLife))
	if !take {
		return
	}
	e.admitted++
	r.path, r.ticket, r.at = r.route.path, e.admitted, now
	r.path.take(now, r)
	if pool := r.route.Pool; r.priority == policy.Batch && pool != nil && pool.preempt && r.listens && !r.route.tenant.observe {
		for _, g := range r.path {
			if s, ok := g.meter.(*seat); ok {
				s.hall.addBatch(&e.reservations, r.id)
			}
		}
	}
}

// Has reports whether a reservation can still be settled.
func (e *Engine) Has(id ID) bool { return e.reservations.find(id) != nil }

// Renew extends the reservation of a running request, and charges what it has used beyond it.
func (e *Engine) Renew(now Instant, id ID, soFar Usage) bool {
	r := e.reservations.running(id)
	if r == nil {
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

// Settle replaces a reservation, running or expired, with real usage; or takes a request out of the
// queue. It reports false, and does nothing, if the reservation has already ended. Only reported
// usage shapes later reservations.
func (e *Engine) Settle(now Instant, id ID, usage Usage, reported bool) bool {
	r := e.reservations.find(id)
	switch {
	case r == nil:
		return false
	case r.inQueue != 0:
		e.queue.remove(now, r)
		e.reservations.release(r)
		return true
	case reported && usage != (Usage{}):
		r.route.tenant.habits.learn(usage, r.estimate, r.choices)
	}
	e.end(now, r, usage)
	return true
}

// Report charges one request's usage that had no reservation.
func (e *Engine) Report(now Instant, tenant *Tenant, target Target, usage Usage) {
	var held, used amounts
	used[policy.Requests] = 1
	used.setUsage(usage)
	e.route(now, tenant, &target).path.charge(now, &held, &used)
}

func (e *Engine) end(now Instant, r *reservation, usage Usage) {
	var used amounts
	used[policy.Requests] = 1
	used.setUsage(usage)
	r.path.charge(now, &r.held, &used)
	r.path.settle(now, r, &used, false)
	if r.list == &e.reservations.open {
		r.path.settle(now, r, &used, true)
	}
	e.queue.wakeTenant(now, r.route.tenant)
	e.reservations.release(r)
}
