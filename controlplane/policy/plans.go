package policy

import (
	"fmt"
	"net/textproto"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// customersDraft is a tenant's `customers`, which may still be overridden.
type customersDraft struct {
	header string
	limits limitSet
	plans  *[]planDraft // a pointer, so that tenants that inherit them can share what they come to
	caps   []costCap
}

// planDraft keeps its limits unread, since they go on top of those of each tenant that inherits it.
type planDraft struct {
	name   string
	ids    field
	limits []field
}

// writtenCustomers is all that decides a Customers.
type writtenCustomers struct {
	header string
	limits limitSet
	plans  *[]planDraft
}

type finishedCustomers struct {
	Customers
	planCaps []costCap
}

var customersSection = section[customersDraft]{
	{key: "header", read: func(r *reader, f field, c *customersDraft) { set(r, f, &c.header, parseCustomerHeader) }},
	{key: "limits", read: func(r *reader, f field, c *customersDraft) { gatewayLimits.read(r, f, &c.limits) }},
	{key: "plans", read: (*reader).readPlans},
}

var planSection = section[planDraft]{
	{key: "ids", read: func(_ *reader, f field, p *planDraft) { p.ids = f }},
	{key: "limits", read: func(_ *reader, f field, p *planDraft) { p.limits = append(slices.Clip(p.limits), f) }},
}

func (r *reader) readCustomers(f field, t *tenantDraft) {
	c, before := &t.customers, len(r.problems)
	customersSection.read(r, f, c)
	if c.header == "" && len(r.problems) == before {
		r.failf(f, "has no header; add `header: X-Customer-Id`")
	}
	written := writtenCustomers{c.header, c.limits.withoutLines(), c.plans}
	finished := r.customers[written]
	if finished == nil {
		finished = r.finishCustomers(c)
		r.customers[written] = finished
	}
	t.Customers, c.caps = &finished.Customers, append(c.limits.appendCap(nil, nil, "*"), finished.planCaps...)
}

// readPlans merges plans, by name, into a copy of the inherited ones. A plan may list nobody.
func (r *reader) readPlans(f field, c *customersDraft) {
	plans := slices.Clone(*orZero(c.plans))
	inherited := len(plans)
	r.entries(f, func(entry field) {
		i := slices.IndexFunc(plans[:inherited], func(p planDraft) bool { return p.name == entry.key })
		if i < 0 {
			i, plans = len(plans), append(plans, planDraft{name: r.name(entry)})
		}
		planSection.read(r, entry, &plans[i])
	})
	c.plans = &plans
}

func (r *reader) finishCustomers(c *customersDraft) *finishedCustomers {
	finished := &finishedCustomers{Customers: Customers{Header: c.header, Limits: r.share(&c.limits)}}
	for _, draft := range *orZero(c.plans) {
		limits := c.limits
		for _, written := range draft.limits {
			gatewayLimits.read(r, written, &limits)
		}
		finished.planCaps = limits.appendCap(finished.planCaps, nil, "*")
		finished.Plans = append(finished.Plans, Plan{Name: draft.name, Limits: r.share(&limits)})
		if draft.ids.isWritten() {
			r.readIDs(draft.ids, &finished.Customers)
		}
	}
	return finished
}

// readIDs puts customers on the last of c's plans.
func (r *reader) readIDs(f field, c *Customers) {
	if c.Planned == nil {
		c.Planned = map[string]Limits{}
	}
	plan := &c.Plans[len(c.Plans)-1]
	for item := range r.items(f) {
		id, ok := scalar(r, item, parseLabel)
		if _, taken := c.Planned[id]; taken {
			first := slices.IndexFunc(c.Plans, func(p Plan) bool { return slices.Contains(p.IDs, id) })
			r.failf(item, "%s is already on plan %s; keep it on one", show(id), show(c.Plans[first].Name))
		} else if ok {
			c.Planned[id], plan.IDs = plan.Limits, append(plan.IDs, id)
		}
	}
}

var (
	credentialHeaders = []string{"authorization", "x-api-key", "api-key", "proxy-authorization", "cookie"}
	// transportHeaders describe one hop, or the message's own framing.
	transportHeaders = []string{
		"connection", "keep-alive", "proxy-connection", "proxy-authenticate", "te", "trailer", "transfer-encoding", "upgrade",
		"host", "expect", "content-length", "content-type", "content-encoding",
	}
)

// parseCustomerHeader returns the name in its canonical letter case.
func parseCustomerHeader(text string) (string, error) {
	const fix = "; use a header of its own, like X-Customer-Id"
	switch name := strings.ToLower(text); {
	case len(text) > maxLabel || !httpguts.ValidHeaderFieldName(text):
		return "", fmt.Errorf("%s is not a header's name; write it like X-Customer-Id", show(text))
	case slices.Contains(credentialHeaders, name):
		return "", fmt.Errorf("%s carries a credential, and customers' ids go into the ledger"+fix, text)
	case slices.Contains(transportHeaders, name) || name == "weir-priority":
		return "", fmt.Errorf("%s already has a meaning to proxies"+fix, text)
	}
	return textproto.CanonicalMIMEHeaderKey(text), nil
}
