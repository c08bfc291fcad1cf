package load

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const defaultRequests = 1_000_000

// Plan is the shape and the bounds of a run.
type Plan struct {
	// Callers is the most requests in flight. The default is 1.
	Callers int
	// Rate is requests a second, evenly spaced. At zero, each caller asks again as soon as it is answered.
	Rate float64
	// Requests is the most that are sent. The default is a million.
	Requests int
	// Duration is when the run ends at the latest, abandoning what is in flight.
	Duration time.Duration
}

// Run sends body again and again, until the plan or ctx ends.
func (c *Client) Run(ctx context.Context, plan Plan, body []byte) Result {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, plan.Duration)
	defer cancel()

	var (
		callers sync.WaitGroup
		taken   atomic.Int64
		result  Recorder
	)
	for range max(plan.Callers, 1) {
		callers.Go(func() {
			for plan.awaitTurn(ctx, start, taken.Add(1)-1) {
				result.Add(c.Send(ctx, body))
			}
		})
	}
	callers.Wait()
	return result.Result()
}

// awaitTurn waits until request number n is due, and reports whether to send it.
func (p Plan) awaitTurn(ctx context.Context, start time.Time, n int64) bool {
	if n >= int64(cmp.Or(p.Requests, defaultRequests)) {
		return false
	}
	if p.Rate > 0 {
		select {
		case <-time.After(time.Duration(float64(n)/p.Rate*float64(time.Second)) - time.Since(start)):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// Start is Run in the background. The function that it returns waits for the result.
func (c *Client) Start(ctx context.Context, plan Plan, body []byte) (wait func() Result) {
	wait = sync.OnceValue(func() Result { return c.Run(ctx, plan, body) })
	go wait()
	return wait
}
