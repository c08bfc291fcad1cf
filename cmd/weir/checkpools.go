package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/dataplane"
)

type checkedPool struct {
	Name   string   `json:"name"`
	Models []string `json:"models"`
	// Limits have headroom taken off.
	Limits    []checkedLimit   `json:"limits"`
	Sharing   string           `json:"sharing"`
	Preempt   bool             `json:"preempt"`
	Adaptive  bool             `json:"adaptive"`
	Dedicated []string         `json:"dedicated,omitempty"`
	Fallback  *checkedFallback `json:"fallback,omitempty"`
}

type checkedFallback struct {
	Pool  string `json:"pool"`
	Model string `json:"model,omitempty"`
}

// checkedShare is a tenant's part of a pool. It has no fraction where the pool has no limits to share.
type checkedShare struct {
	Pool     string  `json:"pool"`
	Fraction float64 `json:"fraction,omitempty"`
}

func checkPool(pool *policy.Pool) checkedPool {
	checked := checkedPool{
		Name:      pool.Name,
		Models:    each(pool.Models, func(m *policy.Model) string { return m.Name }),
		Limits:    checkLimits(pool.Limits, pool.Models, dataplane.Rates{}),
		Sharing:   "dynamic",
		Preempt:   pool.Preempt,
		Adaptive:  pool.Adaptive != nil,
		Dedicated: pool.Dedicated,
	}
	if pool.Static {
		checked.Sharing = "static"
	}
	if to := pool.Fallback; to != nil {
		checked.Fallback = &checkedFallback{to.Pool.Name, to.Model}
	}
	return checked
}

// poolWeights is the sum of the weights of each pool's tenants.
type poolWeights map[*policy.Pool]float64

func weighPools(tenants []*policy.Tenant) poolWeights {
	weights := poolWeights{}
	for _, tenant := range tenants {
		for _, pool := range tenant.Pools {
			weights[pool] += tenant.Weight
		}
	}
	return weights
}

func (w poolWeights) shares(tenant *policy.Tenant) []checkedShare {
	return each(tenant.Pools, func(pool *policy.Pool) checkedShare {
		if !pool.IsLimited() {
			return checkedShare{Pool: pool.Name}
		}
		return checkedShare{pool.Name, tenant.Weight / w[pool]}
	})
}

func (r *checkReport) writePools(p *page) {
	if len(r.Pools) == 0 {
		return
	}
	var limits [][]string
	for _, pool := range r.Pools {
		for _, limit := range pool.Limits {
			limits = append(limits, []string{pool.Name, resourceCell(limit.Resource, limit.Model), limit.Limit})
		}
	}
	p.table([]string{"POOL", "MODELS", "SHARING", "DEDICATED TO", "FALLBACK"}, each(r.Pools, checkedPool.row))
	p.table([]string{"POOL", "RESOURCE", "AFTER HEADROOM"}, limits)
	p.table([]string{"TENANT", "WEIGHT", "SHARE", "PRIORITY", "MAX WAIT"}, each(r.Tenants, checkedTenant.sharesRow))
}

func (c checkedPool) row() []string {
	sharing, fallback := c.Sharing, ""
	if c.Preempt {
		sharing += ", preempt"
	}
	if c.Adaptive {
		sharing += ", adaptive"
	}
	if c.Fallback != nil {
		fallback = noted(c.Fallback.Pool, c.Fallback.Model)
	}
	return []string{c.Name, someOf(c.Models), sharing, someOf(c.Dedicated), fallback}
}

func (t checkedTenant) sharesRow() []string {
	shares := each(t.Shares, func(s checkedShare) string {
		if s.Fraction == 0 {
			return noted(s.Pool, "unlimited")
		}
		return fmt.Sprintf("%s of %s", percentage(s.Fraction), s.Pool)
	})
	return []string{t.Name, strconv.FormatFloat(t.Weight, 'f', -1, 64), strings.Join(shares, ", "), t.Priority, cmp.Or(duration(t.MaxWaitMs), "0s")}
}
