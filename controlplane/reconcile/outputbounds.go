package reconcile

import (
	"slices"

	"github.com/weir/weir/controlplane/policy"
)

// outputBounds finds the budgets that must bound an answer whose model has no max_output.
type outputBounds struct {
	prices  *policy.Prices
	missing map[budgetScope]bool // Most tenants ask about the same few.
}

// budgetScope is the requests that a budget covers.
type budgetScope struct {
	pool  *policy.Pool // nil in a policy with no pools
	model string       // a name or a prefix
	// pricedOnly is for a cost cap, which refuses the other models.
	pricedOnly bool
}

func (b *outputBounds) areMissing(t *policy.Tenant) bool {
	if len(t.Pools) == 0 {
		return b.missingFor(t, nil)
	}
	return slices.ContainsFunc(t.Pools, func(pool *policy.Pool) bool {
		return b.missingFor(t, pool) || b.missingUnder(pool.Limits, pool, "*") || b.missingUnderModels(pool.Models, pool)
	})
}

func (b *outputBounds) missingFor(t *policy.Tenant, pool *policy.Pool) bool {
	if c := t.Customers; c != nil {
		onPlan := func(plan policy.Plan) bool { return b.missingUnder(plan.Limits, pool, "*") }
		if b.missingUnder(c.Limits, pool, "*") || slices.ContainsFunc(c.Plans, onPlan) {
			return true
		}
	}
	return b.missingUnder(t.Limits, pool, "*") || b.missingUnderModels(t.Models, pool)
}

func (b *outputBounds) missingUnderModels(models policy.Models, pool *policy.Pool) bool {
	return slices.ContainsFunc(models, func(m *policy.Model) bool { return b.missingUnder(m.Limits, pool, m.Name) })
}

func (b *outputBounds) missingUnder(limits policy.Limits, pool *policy.Pool, model string) bool {
	return slices.ContainsFunc(limits, func(l policy.Limit) bool {
		countsOutput := l.Resource == policy.Tokens || l.Resource == policy.OutputTokens || l.Resource == policy.Cost
		if !l.IsBudget() || l.Soft || !countsOutput {
			return false
		}
		scope := budgetScope{pool, model, l.Resource == policy.Cost}
		missing, known := b.missing[scope]
		if !known {
			missing = b.missingIn(scope)
			b.missing[scope] = missing
		}
		return missing
	})
}

// missingIn tries each name in the policy that the scope covers. A prefix stands for the models that have no other.
func (b *outputBounds) missingIn(scope budgetScope) bool {
	covered, served := policy.Models{{Name: scope.model}}, policy.Models{{Name: "*"}}
	if scope.pool != nil {
		served = scope.pool.Models
	}
	names := []string{scope.model}
	for _, model := range served {
		names = append(names, model.Name)
	}
	for _, price := range b.prices.All() {
		names = append(names, price.Model)
	}
	return slices.ContainsFunc(names, func(name string) bool {
		if covered.Match(name) == nil || served.Match(name) == nil {
			return false
		}
		price := b.prices.Of(name)
		if price == nil {
			return !scope.pricedOnly
		}
		return price.MaxOutput == 0 && (price.Priced || !scope.pricedOnly)
	})
}
