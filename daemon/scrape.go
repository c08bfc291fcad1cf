package daemon

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/weir/weir/controlplane/adapt"
	"github.com/weir/weir/controlplane/policy"
)

// scrapeLogInterval spaces out the log lines about one page that cannot be read.
const scrapeLogInterval = time.Minute

// scraping feeds the gate with the load on the adaptive pools' servers.
type scraping struct {
	*Daemon
	scraper *adapt.Scraper

	mu     sync.Mutex
	logged map[string]time.Time // by the page's address
}

// scrape takes the pools from the policy in force at each round, and so follows reloads.
func (d *Daemon) scrape(ctx context.Context) {
	s := scraping{Daemon: d, scraper: adapt.NewScraper(), logged: map[string]time.Time{}}
	defer s.scraper.Close()
	ticker := time.NewTicker(adapt.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			s.round(ctx, now)
		}
	}
}

func (s *scraping) round(ctx context.Context, now time.Time) {
	maps.DeleteFunc(s.logged, func(_ string, at time.Time) bool { return now.Sub(at) >= scrapeLogInterval })
	var pools sync.WaitGroup
	for _, pool := range s.gate.Policy().Pools {
		if pool.Adaptive != nil {
			pools.Go(func() { s.readPool(ctx, now, pool) })
		}
	}
	pools.Wait()
}

func (s *scraping) readPool(ctx context.Context, now time.Time, pool *policy.Pool) {
	load, ok, errs := s.scraper.Scrape(ctx, pool.Adaptive.Metrics)
	if ok {
		s.gate.ObserveLoad(pool.Name, load)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, err := range errs {
		if address := pool.Adaptive.Metrics[i].String(); err != nil && ctx.Err() == nil && s.logged[address].IsZero() {
			s.logged[address] = now
			s.logger.Warn("cannot read a server's load, so it counts as idle; check `adaptive.metrics`, and that the server's metrics are on",
				"pool", pool.Name, "page", address, "error", err)
		}
	}
}
