package quota

import (
	"time"

	"github.com/weir/weir/controlplane/policy"
)

// gauge is a limit of the policy, with the meter that counts it. Meters outlive policies.
type gauge struct {
	meter    meter
	limit    *policy.Limit
	resource policy.Resource // limit.Resource, to spare a cache miss
}

func (g *gauge) standing(now Instant) Standing {
	left, reset := g.meter.standing(now)
	return Standing{Limit: g.limit, Remaining: max(left, 0), Reset: reset}
}

// path is every limit that a request must pass. It never changes once it is built.
type path []gauge

// demand is what a request would reserve, and the part of that which it is sure to use.
type demand struct {
	expected, least amounts
}

// check returns the longest wait on the path, and takes nothing.
func (p path) check(now Instant, d *demand) (refusal Refusal) {
	for i := range p {
		g := &p[i]
		wait := g.meter.wait(now, claim{amount: d.expected[g.resource]})
		if least := d.least[g.resource]; least > 0 && least > max(g.limit.Burst, g.limit.Amount) {
			wait = Never
		}
		if wait > refusal.RetryAfter {
			refusal = Refusal{Limit: g.limit, RetryAfter: wait}
		}
	}
	return refusal
}

func (p path) take(now Instant, t ticket, a *amounts) {
	for i := range p {
		p[i].meter.take(now, claim{t, a[p[i].resource]})
	}
}

// charge takes whatever used has beyond held, and raises held to match.
func (p path) charge(now Instant, held, used *amounts) {
	for i := range p {
		if more := used[p[i].resource] - held[p[i].resource]; more > 0 {
			p[i].meter.charge(now, more)
		}
	}
	for resource, n := range used {
		held[resource] = max(held[resource], n)
	}
}

// settle ends a reservation on the meters that which selects.
func (p path) settle(now Instant, t ticket, held, used *amounts, which func(policy.Resource) bool) {
	for i := range p {
		if resource := p[i].resource; which(resource) {
			p[i].meter.settle(now, claim{t, held[resource]}, held[resource]-used[resource])
		}
	}
}

// debt returns how long until no limit on tokens is overdrawn.
func (p path) debt(now Instant) (longest time.Duration) {
	for i := range p {
		if p[i].resource == policy.Tokens {
			longest = max(longest, p[i].meter.wait(now, claim{}))
		}
	}
	return min(longest, longestWait)
}

// tightest fills in the limits with the least left.
func (p path) tightest(now Instant, s *Standings) {
	for i := range p {
		var kept *Standing
		switch p[i].resource {
		case policy.Requests:
			kept = &s.Requests
		case policy.Tokens:
			kept = &s.Tokens
		default:
			continue
		}
		if standing := p[i].standing(now); kept.Limit == nil || standing.Remaining < kept.Remaining {
			*kept = standing
		}
	}
}
