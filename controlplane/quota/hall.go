package quota

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/controlplane/policy"
)

// hall is a pool's concurrency: slots that its tenants share, and the lines that wait for one.
type hall struct {
	slots
	pool *Pool

	waiting heap[float64, *route]
	vacant  bool    // it is among the queue's vacancies
	round   float64 // the turn of the seat that was last served
	batch   []ID    // of requests that may be preempted, oldest first; some have ended
}

func (h *hall) setLimit(_ Instant, limit policy.Limit) {
	h.size = min(max(int64(math.Round(float64(limit.Amount)*h.pool.factor)), 1), limit.Amount)
	h.announce()
}

func (h *hall) join(_ Instant, t *Tenant, before meter) meter {
	if before != nil {
		return before
	}
	return &seat{hall: h, tenant: t}
}

// announce has the queue call the next line, if there is a slot for it.
func (h *hall) announce() {
	if !h.vacant && len(h.waiting) > 0 && h.taken < h.size {
		h.vacant = true
		h.pool.queue.vacancies = append(h.pool.queue.vacancies, h)
	}
}

func (h *hall) addBatch(all *reservations, id ID) {
	if int64(len(h.batch)) > 2*h.taken {
		h.batch = slices.DeleteFunc(h.batch, func(id ID) bool { return all.running(id) == nil })
	}
	h.batch = append(h.batch, id)
}

// victim returns the youngest batch request of a tenant above its share, or of the seat's own.
func (s *seat) victim(all *reservations) *reservation {
	for _, id := range slices.Backward(s.hall.batch) {
		if r := all.running(id); r != nil {
			other, _ := r.route.tenant.shareOf(s.hall).(*seat)
			if other == s || float64(other.taken) > other.share() {
				return r
			}
		}
	}
	return nil
}

// seat meters a tenant's part of a hall.
type seat struct {
	hall   *hall
	tenant *Tenant
	taken  int64
	turn   float64 // grows by 1/weight with each slot taken
}

func (s *seat) share() float64 {
	return float64(s.hall.size)*s.hall.pool.fraction(s.tenant.weight) + roundingError
}

// within reports whether the share covers one more request. Any share covers the first.
func (s *seat) within(ahead int64) bool {
	return s.taken+ahead == 0 || float64(s.taken+ahead+1) <= s.share()
}

// mayTake is false while only the tenant's own requests can make room.
func (s *seat) mayTake(ahead int64) bool { return !s.hall.pool.static || s.within(ahead) }

func (s *seat) wait(now Instant, c claim) time.Duration {
	if len(s.hall.waiting) > 0 && !c.called || !s.mayTake(c.ahead) {
		return s.hall.turn(c.ahead)
	}
	return s.hall.wait(now, c)
}

func (s *seat) take(now Instant, c claim) {
	s.hall.take(now, c)
	s.taken += c.amount
	s.hall.round = max(s.turn, s.hall.round)
	s.turn = s.hall.round + 1/s.tenant.weight
}

func (s *seat) touch() int64          { return s.taken }
func (s *seat) charge(Instant, int64) {}

func (s *seat) settle(now Instant, c claim, unused int64) {
	s.hall.settle(now, c, unused)
	s.taken -= c.amount
	s.hall.announce()
}

func (s *seat) standing(Instant) (int64, time.Duration) {
	return max(int64(s.share()), min(s.hall.size, 1)) - s.taken, 0
}

// enqueue puts a line in the order of service: shares first, then priority, then whoever has the
// fewest slots for its weight, then whoever has been served least lately.
func (s *seat) enqueue(line *route, priority policy.Priority) {
	rank := float64(policy.Realtime - priority)
	if !s.within(0) {
		rank += float64(policy.Priorities)
	}
	load := float64(s.taken) / s.tenant.weight
	line.hall = s.hall
	s.hall.waiting.set(&line.inHall, line, rank+load/(1+load), max(s.turn, s.hall.round))
	s.hall.announce()
}
