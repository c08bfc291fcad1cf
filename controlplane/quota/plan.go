package quota

import (
	"slices"

	"github.com/weir/weir/controlplane/policy"
)

// Plan is a policy compiled against the state that an engine has, ready to commit.
type Plan struct {
	// Tenants are in the policy's order.
	Tenants []*Tenant

	byName  map[string]*Tenant
	changes []change
}

// change is what Commit must do to one tenant.
type change struct {
	tenant  *Tenant
	path    path
	observe bool
}

// Prepare does the slow part of a reload. It reads only what Commit writes, so it may run beside
// every other method but that one.
func (e *Engine) Prepare(p *policy.Policy) *Plan {
	plan := &Plan{Tenants: make([]*Tenant, len(p.Tenants)), byName: make(map[string]*Tenant, len(p.Tenants))}
	for i, written := range p.Tenants {
		tenant, known := e.tenants[written.Name]
		if !known {
			tenant = &Tenant{path: compile(written.Limits, nil), observe: !written.Enforce}
		} else if next := compile(written.Limits, tenant.path); !next.same(tenant.path) || tenant.observe == written.Enforce {
			plan.changes = append(plan.changes, change{tenant, next, !written.Enforce})
		}
		plan.Tenants[i], plan.byName[written.Name] = tenant, tenant
	}
	return plan
}

// Commit makes the latest plan the engine's policy. Its time grows with what changed.
func (e *Engine) Commit(now Instant, plan *Plan) {
	for _, c := range plan.changes {
		for _, g := range c.path {
			g.meter.setLimit(now, *g.limit)
		}
		c.tenant.path, c.tenant.observe = c.path, c.observe
	}
	e.tenants = plan.byName
}

// compile builds the path for some limits, carrying over the meters of the path that it replaces.
func compile(limits policy.Limits, old path) path {
	next := make(path, 0, len(limits))
	add := func(limit *policy.Limit) {
		if i := slices.IndexFunc(old, func(g gauge) bool { return g.resource == limit.Resource }); i >= 0 {
			next = append(next, gauge{old[i].meter, limit, limit.Resource})
		} else if m := newMeter(*limit); m != nil {
			next = append(next, gauge{m, limit, limit.Resource})
		}
	}
	for i := range limits {
		add(&limits[i])
	}
	if _, limited := limits.Find(policy.Concurrency); !limited {
		add(&builtInConcurrency)
	}
	return next
}

func (p path) same(other path) bool {
	return slices.EqualFunc(p, other, func(a, b gauge) bool { return a.meter == b.meter && *a.limit == *b.limit })
}
