package reconcile

import (
	"fmt"
	"slices"

	"github.com/weir/weir/controlplane/policy"
)

// Warnings says where a valid policy asks for something that none of its tiers can enforce, or that never happens.
func Warnings(p *policy.Policy) []string {
	var warnings []string
	warn := func(problem string, affects func(*policy.Tenant) bool) {
		if who := name(p.Tenants, affects); who != "" {
			warnings = append(warnings, who+": "+problem)
		}
	}
	unsourced := func(t *policy.Tenant) bool { return len(t.Sources) == 0 }

	warn("a pool's fallback is tried only for tenants that list it too; add the fallback to `pools`", missesAFallback)
	warn("a budget covers a model with no max_output, so answers that state no maximum are limited to 4,096 tokens; add `max_output` under `models`",
		(&outputBounds{&p.Prices, map[budgetScope]bool{}}).areMissing)
	if p.Kernel == nil {
		warn("only the kernel enforces bytes and connections; add a `kernel` section", limiting(policy.Bytes, policy.Connections))
		return warnings
	}
	if p.HasGateway() {
		warn("the kernel knows whose a new connection is only by its address, so connections is not enforced; add `sources`",
			func(t *policy.Tenant) bool { return unsourced(t) && limiting(policy.Connections)(t) })
		return warnings
	}
	warn("with no gateway, the kernel identifies a tenant only by its address, so nothing is enforced; add `sources`", unsourced)
	warn("with no gateway, requests are counted only in plaintext HTTP/1.x, not under TLS or HTTP/2", limiting(policy.Requests))
	const addGateway = "; add `proxy` or `gateways`"
	warn("only a gateway counts tokens and concurrency"+addGateway,
		limiting(policy.Tokens, policy.InputTokens, policy.OutputTokens, policy.CachedTokens, policy.Concurrency))
	warn("only a gateway counts a day, a month or cost"+addGateway, func(t *policy.Tenant) bool { return slices.ContainsFunc(t.Limits, policy.Limit.IsBudget) })
	warn("only a gateway tells customers apart"+addGateway, func(t *policy.Tenant) bool { return t.Customers != nil })
	warn("the kernel keeps one bucket for requests, and only a gateway counts a window or a list of rates"+addGateway, outgrowsOneBucket)
	warn("only a gateway counts the limits of a model or a pool"+addGateway, func(t *policy.Tenant) bool {
		return t.Models.AreLimited() || slices.ContainsFunc(t.Pools, (*policy.Pool).IsLimited)
	})
	return warnings
}

func missesAFallback(t *policy.Tenant) bool {
	return slices.ContainsFunc(t.Pools, func(p *policy.Pool) bool { return p.Fallback != nil && !slices.Contains(t.Pools, p.Fallback.Pool) })
}

func outgrowsOneBucket(t *policy.Tenant) bool {
	kept := t.Limits.Slowest(policy.Requests)
	return slices.ContainsFunc(t.Limits, func(l policy.Limit) bool {
		return l.Resource == policy.Requests && !l.IsBudget() && (l != kept || l.Algorithm != policy.Bucket)
	})
}

// limiting leaves out budgets, which have a warning of their own.
func limiting(resources ...policy.Resource) func(*policy.Tenant) bool {
	return func(t *policy.Tenant) bool {
		return slices.ContainsFunc(t.Limits, func(l policy.Limit) bool { return slices.Contains(resources, l.Resource) && !l.IsBudget() })
	}
}

// name names the first tenant that matches, and counts the rest. It is empty if none does.
func name(tenants []*policy.Tenant, matches func(*policy.Tenant) bool) string {
	first, count := "", 0
	for _, tenant := range tenants {
		if matches(tenant) {
			if count++; count == 1 {
				first = "tenant " + tenant.Name
			}
		}
	}
	if count > 1 {
		return fmt.Sprintf("%s and %d more", first, count-1)
	}
	return first
}
