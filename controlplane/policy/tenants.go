package policy

import (
	"fmt"
	"slices"
	"strconv"
	"time"
)

const (
	minWeight, maxWeight = 0.001, 1_000_000
	longestWait          = time.Hour
)

var (
	defaultMaxWait = &Waits{Realtime: 2 * time.Second, Batch: 30 * time.Second}

	parsePriority = oneOf(Realtime, Standard, Batch)
	parseReserve  = either("expected", "maximum")
)

// tenantDraft is a tenant whose limits may still be overridden.
type tenantDraft struct {
	Tenant
	limits    limitSet
	models    []modelDraft
	customers customersDraft
	// pools is where Pools is written, which may be in `defaults`.
	pools field
}

// claim says which tenant has a key or a source.
type claim struct {
	tenant string
	line   int
}

var defaultsSection = section[tenantDraft]{
	{key: "owner", read: func(r *reader, f field, t *tenantDraft) { set(r, f, &t.Owner, parseLabel) }},
	{key: "enforce", read: func(r *reader, f field, t *tenantDraft) { set(r, f, &t.Enforce, parseBool) }},
	{key: "pools", read: func(r *reader, f field, t *tenantDraft) { t.pools, t.Pools = f, filledList(r, f, r.parsePoolName) }},
	{key: "limits", read: func(r *reader, f field, t *tenantDraft) { tenantLimits.read(r, f, &t.limits) }},
	{key: "models", read: (*reader).readTenantModels},
	{key: "weight", read: func(r *reader, f field, t *tenantDraft) { set(r, f, &t.Weight, parseWeight) }},
	{key: "priority", read: func(r *reader, f field, t *tenantDraft) { set(r, f, &t.Priority, parsePriority) }},
	{key: "max_wait", read: func(r *reader, f field, t *tenantDraft) { set(r, f, &t.MaxWait, r.parseMaxWait) }},
	{key: "reserve", read: func(r *reader, f field, t *tenantDraft) { set(r, f, &t.ReserveMaximum, parseReserve) }},
	{key: "customers", read: (*reader).readCustomers},
}

var tenantSection = slices.Concat(section[tenantDraft]{
	{key: keysKey, read: (*reader).readKeys},
	{key: "sources", read: (*reader).readSources},
}, defaultsSection)

func (r *reader) readTenants(f field, p *Policy) {
	if p.Proxy != nil && len(p.Pools) == 0 && len(r.problems) == 0 {
		r.failf(field{key: "pools", line: f.line}, "the proxy has nowhere to send requests; add `pools: {main: {url: http://127.0.0.1:8000}}`")
	}
	before := len(r.problems)
	draft := new(tenantDraft)
	r.tenantEntries(f, func(entry field) { p.Tenants = append(p.Tenants, r.readTenant(entry, draft)) })
	if len(p.Tenants) == 0 && len(r.problems) == before {
		r.failf(f, "is empty; add at least one tenant")
	}
	r.checkDedicated(p)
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
	if len(r.problems) == before {
		r.choosePools(f, draft)
		r.checkRoutes(draft)
	}
	// After a mistake, a price or a pool may only seem to be missing.
	if len(r.problems) == 0 {
		r.checkCaps(draft)
	}
	r.fillRefusals(&draft.limits)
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

func parseWeight(text string) (float64, error) {
	weight, err := strconv.ParseFloat(text, 64)
	if inRange := minWeight <= weight && weight <= maxWeight; err != nil || !inRange {
		return 0, fmt.Errorf("%s is not a number from %g to %d; write it like 3 or 0.5, where the default is 1", show(text), minWeight, maxWeight)
	}
	return weight, nil
}

// parseMaxWait gives every priority the same wait.
func (r *reader) parseMaxWait(text string) (*Waits, error) {
	wait, err := parseDuration(text)
	if wait > longestWait {
		err = fmt.Errorf("%s is longer than a client would stay; write at most 1h", show(text))
	}
	if r.waits[wait] == nil {
		r.waits[wait] = &Waits{Batch: wait, Standard: wait, Realtime: wait}
	}
	return r.waits[wait], err
}
