package policy

import (
	"fmt"
	"slices"
	"strings"
)

// maxFallbacks bounds the pools that one request may try after its first.
const maxFallbacks = 8

var fallbackSection = section[Fallback]{
	{key: "pool", example: "main", read: func(r *reader, f field, to *Fallback) { set(r, f, &to.Pool, r.parsePoolName) }},
	{key: "model", read: func(r *reader, f field, to *Fallback) { set(r, f, &to.Model, to.parseModel) }},
}

func (to *Fallback) parseModel(text string) (string, error) {
	if !isPrefix(text) && to.Pool != nil && to.Pool.Models.Match(text) == nil {
		return "", fmt.Errorf("pool %s does not serve %s; %s", show(to.Pool.Name), show(text), suggest(text, to.Pool.Models.names()))
	}
	return parseOneModel(text)
}

// readFallbacks runs once every pool is known. It leaves out a fallback that closes a loop.
func (r *reader) readFallbacks(pools []*Pool) {
	for _, pool := range pools {
		if f := r.pools[pool.Name].fallback; f.isWritten() {
			pool.Fallback = r.readFallback(f, pool)
		}
	}
	for _, pool := range pools {
		if len(pool.route()) > 1+maxFallbacks {
			r.failf(r.pools[pool.Name].fallback, "leads through more than %d other pools; shorten the chain", maxFallbacks)
			pool.Fallback = nil
		}
	}
}

func (r *reader) readFallback(f field, from *Pool) *Fallback {
	to, before := new(Fallback), len(r.problems)
	if f.isMapping() {
		fallbackSection.read(r, f, to)
	} else {
		set(r, f, &to.Pool, r.parsePoolName)
	}
	if len(r.problems) > before || to.Pool == nil {
		return nil
	}
	if route := to.Pool.route(); slices.Contains(route, from.Name) {
		r.failf(f, "makes a loop, %s; remove one of these fallbacks", show(from.Name+" to "+strings.Join(route, " to ")))
		return nil
	}
	if to.Model == "" && !slices.ContainsFunc(from.Models, func(m *Model) bool { return to.Pool.Models.overlap(m.Name) }) {
		r.failf(f, "pool %s serves none of this pool's models; name one of its own, as in {pool: %[1]s, model: NAME}", show(to.Pool.Name))
	}
	return to
}

// route names a pool and its fallbacks in order, up to one more than there may be.
func (p *Pool) route() []string {
	names := []string{p.Name}
	for f := p.Fallback; f != nil && len(names) <= 1+maxFallbacks; f = f.Pool.Fallback {
		names = append(names, f.Pool.Name)
	}
	return names
}

func (r *reader) isOpen(pool *Pool, tenant string) bool {
	return len(pool.Dedicated) == 0 || slices.Contains(r.dedicatedTo[tenant], pool)
}

// openPools returns those that a tenant may use, its dedicated ones first.
func (r *reader) openPools(tenant string) []*Pool {
	if dedicated := r.dedicatedTo[tenant]; len(dedicated) > 0 {
		return slices.Concat(dedicated, r.sharedPools)
	}
	return r.sharedPools
}

// choosePools gives a tenant that lists none the only pool that is open to it.
func (r *reader) choosePools(f field, t *tenantDraft) {
	switch open := r.openPools(t.Name); {
	case t.Pools != nil || len(r.policy.Pools) == 0:
	case len(open) == 0:
		r.failf(f, "no pool serves this tenant, since each is dedicated to others; add it to a pool's `dedicated`, or add a shared pool")
	case len(open) > 1:
		r.failf(f, "does not say which of the %d pools it uses; add `pools: [%s]`", len(open), show(open[0].Name))
	default:
		t.Pools = open
	}
}

// checkRoutes keeps a tenant out of the pools that are dedicated to others.
func (r *reader) checkRoutes(t *tenantDraft) {
	for _, pool := range t.Pools {
		if !r.isOpen(pool, t.Name) {
			r.failf(t.pools, "pool %s is dedicated to others; add %s to its `dedicated`, or give %[2]s other pools", show(pool.Name), show(t.Name))
			continue
		}
		for ; pool.Fallback != nil; pool = pool.Fallback.Pool {
			if to := pool.Fallback.Pool; !r.isOpen(to, t.Name) {
				r.failf(r.pools[pool.Name].fallback, "would take %s into pool %s, which is dedicated to others; fall back to a shared pool, or add %[1]s to `dedicated`", show(t.Name), show(to.Name))
				pool.Fallback = nil // One message is enough for all of its tenants.
				break
			}
		}
	}
}

// checkDedicated runs once every tenant is known.
func (r *reader) checkDedicated(p *Policy) {
	if len(r.dedicatedTo) == 0 {
		return
	}
	names := make([]string, len(p.Tenants))
	for i, tenant := range p.Tenants {
		names[i] = tenant.Name
	}
	slices.Sort(names)
	for _, pool := range p.Pools {
		for _, name := range pool.Dedicated {
			if _, known := slices.BinarySearch(names, name); !known && !r.gaveUp() {
				r.failf(r.pools[pool.Name].dedicated, "%s is not a tenant; %s", show(name), suggest(name, names))
			}
		}
	}
}
