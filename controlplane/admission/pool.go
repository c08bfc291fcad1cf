package admission

import (
	"slices"

	"github.com/weir/weir/controlplane/detect"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

// pool joins one policy's pool to the state that outlives reloads.
type pool struct {
	policy *policy.Pool
	*poolState
}

// poolState is guarded by the gate's lock.
type poolState struct {
	quota      *quota.Pool
	inFlight   int64
	totals     totals
	adaptation *adaptation // nil while the limits are fixed
	detector   detect.Pool
	minute     minute
}

// destination is where a request may go. Its pool is nil in a policy with no pools.
type destination struct {
	pool  *pool
	model string
	price *policy.Price
}

// itinerary is a request's destinations in the order of trying, and the same for the engine.
// The gate reuses one, under its lock.
type itinerary struct {
	destinations []destination
	targets      []quota.Target
}

// plan lists the first of the tenant's pools that serves the model, and then those of its fallbacks
// that the tenant may use. After a failure it lists only what follows the pool that failed.
func (it *itinerary) plan(t *tenant, req *Request, model string) {
	it.destinations, it.targets = it.destinations[:0], it.targets[:0]
	skipping := req.Failed != nil
	if len(t.listed) == 0 && !skipping {
		it.add(t, nil, model)
	}
	for p := firstServing(t.listed, model, req); p != nil; p = p.Fallback.Pool {
		if skipping {
			skipping = p.Name != req.Failed.Name
		} else if slices.Contains(t.listed, p) && serves(p, model, req) {
			it.add(t, p, model)
		}
		if p.Fallback == nil {
			break
		}
		if p.Fallback.Model != "" && !req.modelless() {
			model = p.Fallback.Model
		}
	}
}

func (it *itinerary) add(t *tenant, p *policy.Pool, model string) {
	it.destinations, it.targets = append(it.destinations, destination{}), append(it.targets, quota.Target{})
	t.locate(p, model, &it.destinations[len(it.destinations)-1], &it.targets[len(it.targets)-1])
}

// locate fills in a destination, and the engine's target for it. p is nil in a policy with no pools.
func (t *tenant) locate(p *policy.Pool, model string, to *destination, target *quota.Target) {
	to.model, to.price = model, t.prices.Of(model)
	target.TenantModel, target.Price = limitedAs(t.models, model), to.price
	if p != nil {
		to.pool = t.pools[p]
		target.Pool, target.PoolModel = to.pool.quota, limitedAs(p.Models, model)
	}
}

// limitedAs returns the name of the entry that has limits on a model, if one has.
func limitedAs(models policy.Models, model string) string {
	if m := models.Match(model); m != nil && len(m.Limits) > 0 {
		return m.Name
	}
	return ""
}

func firstServing(pools []*policy.Pool, model string, req *Request) *policy.Pool {
	for _, p := range pools {
		if serves(p, model, req) {
			return p
		}
	}
	return nil
}

func serves(p *policy.Pool, model string, req *Request) bool {
	return req.modelless() || p.Models.Match(model) != nil
}

// modelless reports whether a request runs no model, as one for the list of models does, or
// none that its gateway can see.
func (r *Request) modelless() bool {
	return r.Model == "" && (r.Unsized || r.Input == 0 && r.Choices == 0)
}
