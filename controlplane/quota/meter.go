package quota

import (
	"time"

	"github.com/weir/weir/controlplane/policy"
)

// A meter counts one resource against one limit.
type meter interface {
	// wait returns how long until the claim fits. It takes nothing, so that Admit can check a
	// whole path first.
	wait(now Instant, c claim) time.Duration
	// take reserves the claim.
	take(now Instant, c claim)
	// charge takes n for good, whether or not it fits.
	charge(now Instant, n int64)
	// settle ends a claim that was taken, and gives back what was not used.
	settle(now Instant, c claim, unused int64)
	// standing returns what is left, which is negative in debt, and the time until all of it is.
	standing(now Instant) (int64, time.Duration)
	// setLimit applies a reload.
	setLimit(now Instant, limit policy.Limit)
}

// claim is what one reservation asks of one meter.
type claim struct {
	ticket ticket
	amount int64
}

// amounts is a request's use of each resource.
type amounts [policy.Resources]int64

func (a *amounts) setUsage(u Usage) {
	a[policy.Tokens] = int64(u.FreshInput() + u.Output)
}

// newMeter returns nil for a limit that the engine does not count.
func newMeter(limit policy.Limit) meter {
	switch limit.Resource {
	case policy.Requests:
		return &requestBucket{NewBucket(limit)}
	case policy.Tokens:
		return &tokenBucket{bucket: NewBucket(limit)}
	case policy.Concurrency:
		return &slots{size: limit.Amount}
	default:
		return nil
	}
}

// requestBucket meters a rate of requests, which are never refunded.
type requestBucket struct{ bucket Bucket }

func (m *requestBucket) wait(now Instant, c claim) time.Duration { return m.bucket.Wait(now, c.amount) }
func (m *requestBucket) take(now Instant, c claim)               { m.bucket.Take(now, c.amount) }
func (m *requestBucket) charge(now Instant, n int64)             { m.bucket.Take(now, n) }
func (m *requestBucket) settle(Instant, claim, int64)            {}

func (m *requestBucket) standing(now Instant) (int64, time.Duration) { return m.bucket.Level(now) }
func (m *requestBucket) setLimit(now Instant, limit policy.Limit)    { m.bucket.SetLimit(now, limit) }

// tokenBucket meters a rate of tokens, and refunds what a full bucket has not already forgiven.
type tokenBucket struct {
	bucket Bucket
	layers layers
}

func (m *tokenBucket) wait(now Instant, c claim) time.Duration { return m.bucket.Wait(now, c.amount) }

func (m *tokenBucket) take(now Instant, c claim) {
	m.refill(now)
	m.bucket.Take(now, c.amount)
	m.layers.reserve(c.ticket, c.amount)
}

func (m *tokenBucket) charge(now Instant, n int64) {
	m.refill(now)
	m.bucket.Take(now, n)
	m.layers.level(m.bucket.owed)
}

func (m *tokenBucket) settle(now Instant, c claim, unused int64) {
	m.refill(now)
	m.bucket.owed -= m.layers.settle(c.ticket, unused)
	if m.bucket.owed == 0 {
		m.bucket.fraction = 0
	}
}

func (m *tokenBucket) standing(now Instant) (int64, time.Duration) { return m.bucket.Level(now) }

func (m *tokenBucket) setLimit(now Instant, limit policy.Limit) {
	m.refill(now)
	m.bucket.SetLimit(now, limit)
	m.layers.level(m.bucket.owed)
}

func (m *tokenBucket) refill(now Instant) {
	m.bucket.refill(now)
	m.layers.level(m.bucket.owed)
}
