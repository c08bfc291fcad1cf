package client

import (
	"context"
	"math/rand/v2"
	"time"
)

// backoff is a wait that doubles with each failure.
type backoff struct{ first, longest time.Duration }

// wait is drawn from the upper half of its range, so that those who failed together come back apart.
func (b backoff) wait(failures int) time.Duration {
	most := min(b.first<<min(failures, 16), b.longest)
	return most - rand.N(most/2)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
