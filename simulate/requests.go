package simulate

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/controlplane/policy"
)

// Requests is a selection from a Result.
type Requests []Request

// Where selects the requests that pass a test.
func (rs Requests) Where(keep func(*Request) bool) (kept Requests) {
	for i := range rs {
		if keep(&rs[i]) {
			kept = append(kept, rs[i])
		}
	}
	return kept
}

// Of selects a tenant's requests.
func (rs Requests) Of(tenant string) Requests {
	return rs.Where(func(r *Request) bool { return r.Tenant == tenant })
}

// Between selects the requests that arrived at or after from, and before to.
func (rs Requests) Between(from, to time.Duration) Requests {
	return rs.Where(func(r *Request) bool { return from <= r.Arrived && r.Arrived < to })
}

// ByTenant groups the requests by their tenant.
func (rs Requests) ByTenant() map[string]Requests {
	return rs.groupBy(func(r *Request) string { return r.Tenant })
}

// ByPool groups the requests by their pool.
func (rs Requests) ByPool() map[string]Requests {
	return rs.groupBy(func(r *Request) string { return r.Pool })
}

func (rs Requests) groupBy(key func(*Request) string) map[string]Requests {
	groups := map[string]Requests{}
	for i := range rs {
		name := key(&rs[i])
		groups[name] = append(groups[name], rs[i])
	}
	return groups
}

// Count returns how many met a fate.
func (rs Requests) Count(fate Fate) (count int) {
	for i := range rs {
		if rs[i].Fate == fate {
			count++
		}
	}
	return count
}

// Tokens sums what was charged.
func (rs Requests) Tokens() (tokens int64) {
	for i := range rs {
		tokens += rs[i].Charged
	}
	return tokens
}

// Cost sums what was charged, in money.
func (rs Requests) Cost() (cost policy.Money) {
	for i := range rs {
		cost += min(rs[i].Cost, math.MaxInt64-cost)
	}
	return cost
}

// Waits returns the time that each admitted request spent in weir's queue.
func (rs Requests) Waits() Times {
	return rs.times(func(r *Request) (time.Duration, bool) { return r.Wait, r.Fate != Refused })
}

// FirstTokens returns the time from arrival to first token, of each request that got one.
func (rs Requests) FirstTokens() Times {
	return rs.times(func(r *Request) (time.Duration, bool) { return r.FirstToken, r.FirstToken > 0 })
}

func (rs Requests) times(of func(*Request) (time.Duration, bool)) Times {
	times := make(Times, 0, len(rs))
	for i := range rs {
		if t, ok := of(&rs[i]); ok {
			times = append(times, t)
		}
	}
	slices.Sort(times)
	return times
}

// Times are sorted.
type Times []time.Duration

// Percentile returns the least time that p percent do not exceed, or zero if there are none.
func (t Times) Percentile(p float64) time.Duration {
	if len(t) == 0 {
		return 0
	}
	return t[max(int(math.Ceil(p*float64(len(t))/100)), 1)-1]
}
