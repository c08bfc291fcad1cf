package metrics

import (
	"iter"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

func writeTenants(page *page, tenants iter.Seq[*admission.TenantStatus]) {
	traffic := newTraffic(page)
	hold := page.gauge("weir_hold_seconds", "How much longer a tenant is held.")
	alerts := page.gauge("weir_alert", "1 while a signal is raised.")
	count := 0
	for status := range tenants {
		count++
		if len(status.Pools) == 0 && status.Hold == 0 && len(status.Alerts) == 0 {
			continue
		}
		tenant := tenantLabel(status.Policy.Name)
		for i := range status.Pools {
			traffic.write(tenant, &status.Pools[i])
		}
		if status.Hold > 0 {
			hold.add(status.Hold.Seconds(), page.label("cause", status.HoldCause), tenant)
		}
		for i, alert := range status.Alerts {
			sameSeries := func(a admission.Alert) bool { return a.Signal == alert.Signal && a.Pool == alert.Pool }
			if !slices.ContainsFunc(status.Alerts[:i], sameSeries) {
				alerts.add(1, page.label("pool", alert.Pool), page.label("signal", alert.Signal), tenant)
			}
		}
	}
	page.gauge("weir_tenants", "Tenants in the policy.").add(float64(count))
}

// traffic writes what tenants have asked of pools.
type traffic struct {
	page                                  *page
	requests, tokens, estimated, inFlight *family
	admitted, refused, noLimit            *dto.LabelPair
	input, cached, output                 *dto.LabelPair
}

func newTraffic(page *page) *traffic {
	return &traffic{
		page:      page,
		requests:  page.counter("weir_requests_total", "Requests decided, and the limit that refused them."),
		tokens:    page.counter("weir_tokens_total", "Settled usage."),
		estimated: page.counter("weir_estimated_tokens_total", "The part of weir_tokens_total that no model server reported."),
		inFlight:  page.gauge("weir_in_flight", "Requests admitted and not yet settled."),
		admitted:  page.label("outcome", "admitted"),
		refused:   page.label("outcome", "refused"),
		noLimit:   page.label("limit", ""),
		input:     page.label("kind", "input"),
		cached:    page.label("kind", "cached"),
		output:    page.label("kind", "output"),
	}
}

func (t *traffic) write(tenant *dto.LabelPair, p *admission.PoolTraffic) {
	pool := t.page.label("pool", p.Pool)
	t.requests.addAny(float64(p.Admitted), t.noLimit, t.admitted, pool, tenant)
	for resource, count := range p.Refused {
		if count > 0 {
			t.requests.add(float64(count), t.page.label("limit", policy.Resource(resource).String()), t.refused, pool, tenant)
		}
	}
	t.writeUsage(t.tokens, p.Settled, pool, tenant)
	t.writeUsage(t.estimated, p.Estimated, pool, tenant)
	t.inFlight.add(float64(p.InFlight), pool, tenant)
}

func (t *traffic) writeUsage(tokens *family, usage quota.Usage, pool, tenant *dto.LabelPair) {
	tokens.addAny(float64(usage.FreshInput()), t.input, pool, tenant)
	tokens.addAny(float64(usage.CacheRead), t.cached, pool, tenant)
	tokens.addAny(float64(usage.Output), t.output, pool, tenant)
}
