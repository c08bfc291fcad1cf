package metrics

import (
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

// budgets writes the days and months of tenants and pools.
type budgets struct {
	page         *page
	amount, used *family
	// resets are the same for every budget, so each has one series.
	resets [policy.Algorithms]time.Duration
}

func newBudgets(page *page) *budgets {
	return &budgets{
		page:   page,
		amount: page.gauge("weir_budget_amount", "What a budget allows in a day or a month. Cost is in the policy's currency."),
		used:   page.gauge("weir_budget_used", "The part of weir_budget_amount that is spent or reserved."),
	}
}

// write leaves out an untouched budget, since an idle tenant must add no series.
func (b *budgets) write(pool, tenant string, standings []quota.Standing) {
	for _, s := range standings {
		limit := s.Limit
		if !limit.IsBudget() || s.Remaining >= limit.Amount {
			continue
		}
		name := limit.Resource.String()
		if limit.Soft {
			name = "soft_cost"
		}
		labels := []*dto.LabelPair{
			b.page.label("limit", name), b.page.label("model", s.Model), b.page.label("period", limit.Algorithm.String()),
			b.page.label("pool", pool), tenantLabel(tenant),
		}
		b.amount.add(inUnits(limit.Resource, limit.Amount), labels...)
		b.used.add(inUnits(limit.Resource, limit.Amount-s.Remaining), labels...)
		b.resets[limit.Algorithm] = s.Reset
	}
}

func (b *budgets) writeResets() {
	resets := b.page.gauge("weir_budget_reset_seconds", "The time until the day or the month ends.")
	for period, reset := range b.resets {
		resets.addAny(reset.Seconds(), b.page.label("period", policy.Algorithm(period).String()))
	}
}

func inUnits(resource policy.Resource, amount int64) float64 {
	if resource == policy.Cost {
		return float64(amount) / float64(policy.Dollar)
	}
	return float64(amount)
}
