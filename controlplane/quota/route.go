package quota

import "github.com/weir/weir/controlplane/policy"

// Target is where a request may go.
type Target struct {
	// Pool is nil in a policy with no pools.
	Pool *Pool
	// TenantModel and PoolModel name the entries of the policy that have limits on the request's
	// model. Each is empty if there is none.
	TenantModel, PoolModel string
}

// route is one tenant's way to one target: the limits on it, and the line that waits for them.
type route struct {
	Target
	tenant *Tenant // nil until it is used
	next   *route  // the tenant's
	epoch  uint64  // of the policy that the path was built for
	path   path
	own    int // how many of the path's gauges, at its start, are the tenant's own

	line   *line // nil until a request has had to wait
	hall   *hall // the one that the line waits in, if any
	inHall place
}

// route finds or makes a tenant's route.
func (e *Engine) route(now Instant, t *Tenant, target *Target) *route {
	r := &t.route
	for r.tenant != nil && r.Target != *target {
		if r.next == nil {
			r.next = new(route)
		}
		r = r.next
	}
	if r.tenant == nil {
		r.Target, r.tenant = *target, t
	}
	return e.refresh(now, r)
}

// refresh builds a route's path anew after a reload.
func (e *Engine) refresh(now Instant, r *route) *route {
	if r.epoch != e.epoch {
		r.epoch, r.path = e.epoch, make(path, 0, len(r.path))
		r.extend(now, r.tenant.scopes, r.TenantModel)
		if r.own = len(r.path); r.Pool != nil {
			r.extend(now, r.Pool.scopes, r.PoolModel)
		}
	}
	return r
}

func (r *route) extend(now Instant, all scopes, model string) {
	for _, s := range all {
		if s.model != "" && s.model != model {
			continue
		}
		for _, rule := range s.rules {
			r.path = append(r.path, gauge{
				meter: r.tenant.meter(now, rule.limiter), limit: rule.limit, scope: s,
				largest: max(rule.limit.Burst, rule.limit.Amount), resource: rule.limit.Resource, pooled: s.pool != "",
			})
		}
	}
}

// ahead returns what the requests that would be served before one of this priority will take.
func (r *route) ahead(priority policy.Priority, sum *amounts) {
	if *sum = (amounts{}); r.line != nil {
		for p := priority; p < policy.Priorities; p++ {
			sum.add(&r.line.demands[p], 1)
		}
	}
}
