package quota

import "time"

// Instant is a time on a monotonic clock, real or virtual. Steps of the wall clock do not move it.
// It is never negative, and fixed windows begin at multiples of their period.
type Instant int64

// Add returns the instant that is d later.
func (t Instant) Add(d time.Duration) Instant { return t + Instant(d) }

// Sub returns the time from u to t.
func (t Instant) Sub(u Instant) time.Duration { return time.Duration(t - u) }
