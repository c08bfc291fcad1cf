package proxy

import (
	"context"
	"sync"
	"time"
)

// A tenant reads the ledger one query at a time, and for a tenth of the time at most.
const (
	// restFactor times what a query took is owed for it, and at least leastRest.
	restFactor = 10
	leastRest  = 50 * time.Millisecond
	// restBurst is how much may be owed before queries are refused.
	restBurst = 2 * time.Second
)

// ledgerReaders keeps any tenant from loading the store with queries, however dear its own are.
type ledgerReaders struct {
	mu       sync.Mutex
	byTenant map[string]*ledgerReader
}

type ledgerReader struct {
	turn     chan struct{} // full while a query runs
	restedAt time.Time
}

func (l *ledgerReaders) of(tenant string) *ledgerReader {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byTenant == nil {
		l.byTenant = map[string]*ledgerReader{}
	}
	if l.byTenant[tenant] == nil {
		l.byTenant[tenant] = &ledgerReader{turn: make(chan struct{}, 1)}
	}
	return l.byTenant[tenant]
}

// run runs a query in its turn, or else returns how long to wait.
func (r *ledgerReader) run(ctx context.Context, query func() error) (wait time.Duration, err error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	start := time.Now()
	owed := max(r.restedAt.Sub(start), 0)
	if owed > restBurst {
		return owed - restBurst, nil
	}
	err = query()
	r.restedAt = start.Add(owed + max(restFactor*time.Since(start), leastRest))
	return 0, err
}
