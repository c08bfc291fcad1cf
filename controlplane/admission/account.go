package admission

import (
	"net/netip"

	"github.com/weir/weir/controlplane/quota"
)

// account is what the gate knows of a tenant, kept across reloads. The gate's lock guards it.
type account struct {
	name    string
	quota   *quota.Tenant
	traffic []*PoolTraffic
	// overuse is nil until the tenant is first refused or in debt, as most never are.
	overuse *overuse
	// busy has the bound connections with a request in flight, which a hold must spare.
	busy []*Conn
	// intruder is set once another tenant's key has come from this one's sources.
	intruder *intruder
}

type intruder struct {
	tenant  string
	address netip.Addr
	sources []netip.Prefix // as they were then
}

func (a *account) trafficTo(p *pool) *PoolTraffic {
	name := ""
	if p != nil {
		name = p.policy.Name
	}
	for _, traffic := range a.traffic {
		if traffic.Pool == name {
			return traffic
		}
	}
	a.traffic = append(a.traffic, &PoolTraffic{Pool: name})
	return a.traffic[len(a.traffic)-1]
}

func (t *PoolTraffic) settle(s Settlement) {
	t.Settled = t.Settled.Plus(s.Usage)
	if s.Estimated {
		t.Estimated = t.Estimated.Plus(s.Usage)
	}
}
