package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/controlplane/policy"
)

type limitStatus struct {
	Resource string `json:"resource"`
	Model    string `json:"model,omitempty"`
	Limit    string `json:"limit"`
	// Capacity is what remains when nothing is in use.
	Capacity  int64 `json:"capacity"`
	Remaining int64 `json:"remaining"`
	ResetMs   int64 `json:"reset_ms"`

	resource policy.Resource
}

// shareStatus is a tenant's part of one of a pool's limits. Limit is the pool's, and the rest the tenant's.
type shareStatus struct {
	Pool     string  `json:"pool"`
	Fraction float64 `json:"fraction"`
	limitStatus
}

func newLimitStatus(m *weirv1.Standing) limitStatus {
	l := m.GetLimit()
	limit := policy.Limit{
		Resource:  named(l.GetResource(), policy.Resources),
		Algorithm: named(l.GetAlgorithm(), policy.Algorithms),
		Amount:    l.GetAmount(), Period: time.Duration(l.GetPeriodMs()) * time.Millisecond, Burst: l.GetBurst(),
	}
	return limitStatus{l.GetResource(), m.GetModel(), limit.String(), cmp.Or(limit.Burst, limit.Amount), m.GetRemaining(), m.GetResetMs(), limit.Resource}
}

// factors are the pools' own, by name.
type factors map[string]float64

func (f factors) newShareStatus(m *weirv1.Share) shareStatus {
	share := shareStatus{m.Pool, m.Fraction, newLimitStatus(m.Standing)}
	whole, least := float64(share.Capacity), min(share.Capacity, 1)
	if share.resource == policy.Concurrency {
		// The factor scales slots but not bursts, and a share of them is never less than one.
		share.Capacity = max(int64(math.Round(whole*f[m.Pool])*m.Fraction), least, share.Remaining)
	} else {
		share.Capacity = max(int64(whole*m.Fraction), share.Remaining)
	}
	return share
}

// named returns the value below count that has a name, or else zero.
func named[T interface {
	~uint8
	fmt.Stringer
}](name string, count T) T {
	for value := range count {
		if value.String() == name {
			return value
		}
	}
	return 0
}

// spent is the part of the limit that is in use at this moment.
func (l *limitStatus) spent() float64 {
	return max(float64(l.Capacity-l.Remaining), 0) / float64(max(l.Capacity, 1))
}

func (l *limitStatus) spentCell() string { return fmt.Sprintf("%.0f%%", 100*l.spent()) }

// limitStatuses are the limits of one tenant or pool.
type limitStatuses []limitStatus

// use shows the most spent of the limits that count something, as "40% of 600/m".
func (limits limitStatuses) use(counts func(policy.Resource) bool) string {
	var most *limitStatus
	for i := range limits {
		if l := &limits[i]; counts(l.resource) && (most == nil || l.spent() > most.spent()) {
			most = l
		}
	}
	if most == nil {
		return ""
	}
	use := most.Limit
	if most.Capacity > 0 {
		use = most.spentCell() + " of " + use
	}
	if most.resource == policy.Requests || most.resource == policy.Tokens {
		return noted(use, most.Model)
	}
	return noted(use, resourceCell(most.Resource, most.Model))
}

func (limits limitStatuses) requests() string {
	return limits.use(func(r policy.Resource) bool { return r == policy.Requests })
}

func (limits limitStatuses) tokens() string { return limits.use(policy.Resource.CountsTokens) }

func (limits limitStatuses) inFlight(count int64) string {
	for _, l := range limits {
		if l.resource == policy.Concurrency && l.Model == "" {
			return number(count) + " of " + l.Limit
		}
	}
	return number(count)
}

// shareUse shows the most spent of a tenant's shares, as "40% in main".
func shareUse(shares []shareStatus) string {
	if len(shares) == 0 {
		return ""
	}
	most := slices.MaxFunc(shares, func(a, b shareStatus) int { return cmp.Compare(a.spent(), b.spent()) })
	return most.spentCell() + " in " + most.Pool
}
