package quota

import (
	"time"

	"github.com/weir/weir/controlplane/policy"
)

// Tenant is a tenant's state. It lasts for as long as the policy has a tenant of its name.
type Tenant struct {
	path    path
	observe bool // enforce: false
	habits  habits
}

// AppendStandings appends what is left of each of the tenant's limits.
func (t *Tenant) AppendStandings(now Instant, standings []Standing) []Standing {
	for i := range t.path {
		if t.path[i].limit != &builtInConcurrency {
			standings = append(standings, t.path[i].standing(now))
		}
	}
	return standings
}

// Debt returns how long until the tenant has repaid what it used beyond its limits.
func (t *Tenant) Debt(now Instant) time.Duration { return t.path.debt(now) }

// Fits reports whether Admit would admit the request now. It takes nothing.
func (t *Tenant) Fits(now Instant, req *Request) bool {
	var d demand
	d.set(t.habits.expect(req))
	return t.path.check(now, &d).Limit == nil
}

func (d *demand) set(expected Usage) {
	d.expected[policy.Requests], d.expected[policy.Concurrency] = 1, 1
	d.expected.setUsage(expected)
	expected.Output = 0
	d.least.setUsage(expected)
}
