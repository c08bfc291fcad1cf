package admission

import (
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

// liveRequest is the gate's note on a reservation.
type liveRequest struct {
	account  *account
	traffic  *PoolTraffic
	conn     *Conn
	inFlight bool // false once the reservation has expired
}

// Admit reserves every limit on the request's path, or none.
func (g *Gate) Admit(req *Request) (decision Decision) {
	t := req.Caller.tenant
	asked := quota.Request{
		Tenant:    t.quota,
		Input:     min(max(req.Input, 0), quota.MaxTokens),
		MaxOutput: min(max(req.MaxOutput, 0), quota.MaxTokens),
		Choices:   min(max(req.Choices, 0), quota.MaxChoices),
	}
	decision.Pool, decision.Model = firstPool(t.policy), req.Model

	now := g.lock()
	defer g.mu.Unlock()
	g.noteUse(now, req.Caller, req.Conn)
	var answer quota.Decision
	g.engine.Admit(now, &asked, &answer)
	decision.Refusal, decision.Standings = answer.Refusal, answer.Standings

	traffic := t.trafficTo(decision.Pool)
	if decision.Admitted = answer.Reservation != (quota.ID{}); decision.Admitted {
		decision.Reservation, decision.Reserved = ReservationID{g.run, answer.Reservation}, answer.Reserved
		g.start(now, answer.Reservation, liveRequest{t.account, traffic, req.Conn, true})
	}
	if limit := answer.Refusal.Limit; limit == nil {
		traffic.Admitted++
	} else {
		traffic.Refused[limit.Resource]++
		g.refuse(now, req, &asked, &decision)
	}
	return decision
}

// Renew keeps a reservation alive, and charges any output that has outgrown it.
func (g *Gate) Renew(id ReservationID, soFar quota.Usage) error {
	if !soFar.Valid() {
		return ErrInvalidUsage
	}
	now := g.lock()
	defer g.mu.Unlock()
	if id.run != g.run || !g.engine.Renew(now, id.id, soFar) {
		return ErrUnknownReservation
	}
	g.keepBound(now, g.live[id.id.Slot].conn)
	return nil
}

// Settle replaces a reservation with what was used, even after it has expired. It reports whether
// this call did so: a repeat changes nothing. Usage that is not Valid is refused.
func (g *Gate) Settle(id ReservationID, s Settlement) bool {
	if id.run != g.run || !s.Usage.Valid() {
		return false
	}
	now := g.lock()
	defer g.mu.Unlock()
	if !g.engine.Settle(now, id.id, s.Usage, !s.Estimated) {
		return false
	}
	g.finish(now, id.id, s)
	return true
}

// advance handles a batch of what has come due, and reports whether there may be more.
func (g *Gate) advance() bool {
	now := g.lock()
	defer g.mu.Unlock()
	handled := 0
	for event := range g.engine.Advance(now) {
		switch event.Kind {
		case quota.Expired:
			g.land(now, &g.live[event.Reservation.Slot])
		case quota.Forgotten:
			g.finish(now, event.Reservation, Settlement{Usage: event.Usage, Estimated: true})
		}
		if handled++; handled == batchSize {
			return true
		}
	}
	return false
}

func (g *Gate) start(now quota.Instant, id quota.ID, request liveRequest) {
	for int(id.Slot) >= len(g.live) {
		g.live = append(g.live, liveRequest{})
	}
	g.live[id.Slot] = request
	request.traffic.InFlight++
	g.countInFlight(now, request.conn, +1)
}

// land notes that a request is no longer in flight.
func (g *Gate) land(now quota.Instant, request *liveRequest) {
	if request.inFlight {
		request.traffic.InFlight--
		g.countInFlight(now, request.conn, -1)
		request.inFlight, request.conn = false, nil
	}
}

func (g *Gate) finish(now quota.Instant, id quota.ID, s Settlement) {
	request := &g.live[id.Slot]
	g.land(now, request)
	request.traffic.settle(s)
	g.relieve(now, request.account, policy.Tokens)
	*request = liveRequest{}
}

func firstPool(t *policy.Tenant) *policy.Pool {
	if len(t.Pools) == 0 {
		return nil
	}
	return t.Pools[0]
}
