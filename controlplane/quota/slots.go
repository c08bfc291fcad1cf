package quota

import (
	"time"

	"github.com/weir/weir/controlplane/policy"
)

// slotRetry is the wait advised when every slot is taken. Nobody knows when one will free.
const slotRetry = time.Second

// builtInConcurrency applies where a policy sets none. It bounds the memory that one tenant's open
// reservations can take, and has them counted already when a reload brings a limit.
var builtInConcurrency = policy.Limit{Resource: policy.Concurrency, Amount: 1 << 16}

// slots meters requests in flight.
type slots struct{ size, taken int64 }

func (s *slots) wait(_ Instant, c claim) time.Duration {
	switch {
	case s.taken+c.amount <= s.size:
		return 0
	case s.size == 0:
		return Never
	default:
		return slotRetry
	}
}

func (s *slots) take(_ Instant, c claim)                 { s.taken += c.amount }
func (s *slots) charge(Instant, int64)                   {}
func (s *slots) settle(_ Instant, c claim, _ int64)      { s.taken -= c.amount }
func (s *slots) standing(Instant) (int64, time.Duration) { return s.size - s.taken, 0 }
func (s *slots) setLimit(_ Instant, limit policy.Limit)  { s.size = limit.Amount }
