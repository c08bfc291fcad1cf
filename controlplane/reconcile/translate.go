// Package reconcile turns quotas into the state that data planes enforce, and overuse into holds.
package reconcile

import (
	"math"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/dataplane"
)

// Translate returns what a policy asks of the kernel tier. Tenants are in the policy's order.
func Translate(p *policy.Policy) dataplane.State {
	state := dataplane.State{
		Proxies:        p.Proxies,
		ObserveUnknown: !p.Enforce,
		Tenants:        make([]dataplane.Tenant, len(p.Tenants)),
	}
	if p.Kernel != nil {
		state.Ports, state.Unknown = p.Kernel.Ports, asWritten(p.Kernel.Unknown)
	}
	for i, tenant := range p.Tenants {
		rates := asWritten(tenant.Limits)
		if p.HasGateway() {
			// A request that is to get a 429 must first reach the gateway.
			rates.Requests = sum(rates.Requests, rate(tenant.Limits, policy.Refusals))
		}
		state.Tenants[i] = dataplane.Tenant{Name: tenant.Name, Sources: tenant.Sources, Rates: rates, Observe: !tenant.Enforce}
	}
	return state
}

func asWritten(limits policy.Limits) dataplane.Rates {
	return dataplane.Rates{
		Connections: rate(limits, policy.Connections),
		Requests:    rate(limits, policy.Requests),
		Bytes:       rate(limits, policy.Bytes),
	}
}

// rate returns a bucket that passes all that keeps to the limits on a resource.
// Any one of them gives such a bucket, and the slowest stops most of a flood.
func rate(limits policy.Limits, resource policy.Resource) dataplane.Rate {
	limit := limits.Slowest(resource)
	if limit.Algorithm == policy.Fixed {
		limit.Burst *= 2 // The end of one window, and the start of the next.
	}
	return dataplane.Rate{Amount: limit.Amount, Period: limit.Period, Burst: limit.Burst}
}

// sum adds two rates over the longer period, which the shorter one divides.
func sum(a, b dataplane.Rate) dataplane.Rate {
	if a.Unlimited() || b.Unlimited() {
		return dataplane.Rate{}
	}
	if a.Period < b.Period {
		a, b = b, a
	}
	amount := float64(a.Amount) + float64(b.Amount)*float64(a.Period/b.Period)
	return dataplane.Rate{Amount: int64(math.Min(amount, policy.MaxAmount)), Period: a.Period, Burst: a.Burst + b.Burst}
}
