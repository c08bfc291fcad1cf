package main

import (
	"cmp"
	"encoding/json"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/dataplane"
)

// checkedModel is an entry of the policy's `models`.
type checkedModel struct {
	Name      string        `json:"name"`
	Price     *checkedPrice `json:"price"`
	MaxOutput int64         `json:"max_output,omitempty"`
	Downgrade string        `json:"downgrade,omitempty"`
}

// checkedPrice is for a million tokens.
type checkedPrice struct {
	Input       json.Number `json:"input"`
	CachedInput json.Number `json:"cached_input"`
	CacheWrite  json.Number `json:"cache_write"`
	Output      json.Number `json:"output"`
}

type checkedCustomers struct {
	Header string         `json:"header"`
	Limits []checkedLimit `json:"limits"`
	Plans  []checkedPlan  `json:"plans"`
}

type checkedPlan struct {
	Name      string         `json:"name"`
	Customers int            `json:"customers"`
	Limits    []checkedLimit `json:"limits"`
}

// moneyNumber is exact in JSON, as a float would not be.
func moneyNumber(m policy.Money) json.Number { return json.Number(m.String()) }

func checkModel(price *policy.Price) checkedModel {
	model := checkedModel{Name: price.Model, MaxOutput: price.MaxOutput, Downgrade: price.Downgrade}
	if price.Priced {
		written := func(each policy.Money) json.Number { return moneyNumber(each * policy.PricedTokens) }
		model.Price = &checkedPrice{written(price.Input), written(price.CachedInput), written(price.CacheWrite), written(price.Output)}
	}
	return model
}

func (m checkedModel) row() []string {
	price, maxOutput := cmp.Or(m.Price, &checkedPrice{}), ""
	if m.MaxOutput > 0 {
		maxOutput = number(m.MaxOutput)
	}
	return []string{m.Name, string(price.Input), string(price.CachedInput), string(price.CacheWrite), string(price.Output), maxOutput, m.Downgrade}
}

func checkCustomers(c *policy.Customers) *checkedCustomers {
	if c == nil {
		return nil
	}
	return &checkedCustomers{c.Header, checkLimits(c.Limits, nil, dataplane.Rates{}), each(c.Plans, func(plan policy.Plan) checkedPlan {
		return checkedPlan{plan.Name, len(plan.IDs), checkLimits(plan.Limits, nil, dataplane.Rates{})}
	})}
}

func (c *checkedCustomers) rows() (rows [][]string) {
	if c == nil {
		return nil
	}
	add := func(who string, limits []checkedLimit) {
		if len(limits) == 0 {
			limits = []checkedLimit{{Limit: "unlimited"}}
		}
		for _, limit := range limits {
			rows = append(rows, []string{c.Header, who, limit.Resource, limit.Limit})
		}
	}
	add("any", c.Limits)
	for _, plan := range c.Plans {
		add(noted(plan.Name, counted(plan.Customers, "id")), plan.Limits)
	}
	return rows
}

func (r *checkReport) writeCustomers(p *page) {
	var rows [][]string
	for i := range r.Tenants {
		for _, row := range r.Tenants[i].Customers.rows() {
			rows = append(rows, append([]string{r.Tenants[i].Name}, row...))
		}
	}
	p.table([]string{"TENANT", "HEADER", "CUSTOMERS", "RESOURCE", "LIMIT FOR EACH"}, rows)
}
