package quota

import (
	"time"

	"github.com/weir/weir/controlplane/policy"
)

// slotRetry is the least wait advised when every slot is taken. Nobody knows when one will free.
const slotRetry = time.Second

// These apply where a policy sets no concurrency, so that requests are counted already when a reload
// brings a limit. The tenant's also bounds the memory that its open reservations can take.
var (
	builtInConcurrency = policy.Limit{Resource: policy.Concurrency, Amount: 1 << 16}
	noConcurrency      = policy.Limit{Resource: policy.Concurrency, Amount: policy.MaxAmount}
)

// slots meters requests in flight.
type slots struct {
	size, taken int64
	usualHold   time.Duration
}

func (s *slots) wait(_ Instant, c claim) time.Duration {
	if s.taken+c.ahead+c.amount <= s.size {
		return 0
	}
	return s.turn(c.ahead)
}

// turn guesses when a slot will be free for a request with others ahead of it. It errs on the early
// side, so that no request is refused that could have made it.
func (s *slots) turn(ahead int64) time.Duration {
	if s.size == 0 {
		return Never
	}
	return time.Duration(ahead/s.size)*s.usualHold + 1
}

func (s *slots) take(_ Instant, c claim) { s.taken += c.amount }
func (s *slots) touch() int64            { return s.taken }
func (s *slots) charge(Instant, int64)   {}

func (s *slots) settle(now Instant, c claim, _ int64) {
	const memory = 8
	s.taken -= c.amount
	s.usualHold += (now.Sub(c.at) - s.usualHold) / memory
}

func (s *slots) standing(Instant) (int64, time.Duration) { return s.size - s.taken, 0 }
func (s *slots) setLimit(_ Instant, limit policy.Limit)  { s.size = limit.Amount }
