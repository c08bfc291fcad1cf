package policy

import "slices"

// tenantDraft is a tenant whose limits may still be overridden.
type tenantDraft struct {
	Tenant
	limits limitSet
}

// claim says which tenant has a key or a source.
type claim struct {
	tenant string
	line   int
}

var defaultsSection = section[tenantDraft]{
	{key: "owner", read: func(r *reader, f field, t *tenantDraft) { set(r, f, &t.Owner, parseLabel) }},
	{key: "enforce", read: func(r *reader, f field, t *tenantDraft) { set(r, f, &t.Enforce, parseBool) }},
	{key: "pools", read: func(r *reader, f field, t *tenantDraft) { t.Pools = filledList(r, f, r.parsePoolName) }},
	{key: "limits", read: func(r *reader, f field, t *tenantDraft) { limitsSection.read(r, f, &t.limits) }},
	{key: "weight"},
	{key: "priority"},
	{key: "max_wait"},
	{key: "reserve"},
	{key: "models"},
	{key: "customers"},
}

var tenantSection = slices.Concat(section[tenantDraft]{
	{key: keysKey, read: (*reader).readKeys},
	{key: "sources", read: (*reader).readSources},
}, defaultsSection)

func (r *reader) readTenants(f field, p *Policy) {
	if p.Proxy != nil && len(p.Pools) == 0 && len(r.problems) == 0 {
		r.failf(field{key: "pools", line: f.line}, "the proxy has nowhere to send requests; add `pools: {main: {url: http://127.0.0.1:8000}}`")
	}
	if r.defaults.Pools == nil && len(p.Pools) == 1 {
		r.defaults.Pools = p.Pools
	}
	before := len(r.problems)
	draft := new(tenantDraft)
	r.tenantEntries(f, func(entry field) { p.Tenants = append(p.Tenants, r.readTenant(entry, draft)) })
	if len(p.Tenants) == 0 && len(r.problems) == before {
		r.failf(f, "is empty; add at least one tenant")
	}
	if p.Kernel != nil && len(p.Tenants) > p.Kernel.MaxTenants {
		r.failf(f, "there are %d, and the kernel has room for %d; raise kernel.max_tenants", len(p.Tenants), p.Kernel.MaxTenants)
	}
}

// readTenant uses draft as scratch space.
func (r *reader) readTenant(f field, draft *tenantDraft) *Tenant {
	*draft = r.defaults
	draft.Name = r.name(f)
	before := len(r.problems)
	tenantSection.read(r, f, draft)
	if pools := r.policy.Pools; draft.Pools == nil && len(pools) > 1 && len(r.problems) == before {
		r.failf(f, "does not say which of the %d pools it uses; add `pools: [%s]`", len(pools), show(pools[0].Name))
	}
	draft.limits.fillRefusals()
	tenant := draft.Tenant
	tenant.Limits = r.share(&draft.limits)
	return &tenant
}

func (r *reader) readSources(f field, t *tenantDraft) {
	for item := range r.items(f) {
		source, ok := scalar(r, item, parsePrefix)
		if !ok {
			continue
		}
		if first, taken := r.sourceOwners[source]; taken {
			r.failf(item, "%s already belongs to %s on line %d; keep one, and tell tenants that share an address apart by key", source, show(first.tenant), first.line)
			continue
		}
		r.sourceOwners[source] = claim{t.Name, item.line}
		t.Sources = append(t.Sources, source)
	}
}
