package eswitch

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/weir/weir/dataplane"
)

// mostBindings bounds the agent's memory. Few bindings ever become filters.
const mostBindings = 1 << 20

type binding struct {
	dataplane.Binding
	expires time.Time
	arrival uint64
	// landlord is the tenant from whose sources the flow comes, if any.
	owner, landlord *tenant
}

// plain is the flow as it is on the wire.
func plain(flow dataplane.Flow) dataplane.Flow {
	strip := func(end netip.AddrPort) netip.AddrPort {
		return netip.AddrPortFrom(end.Addr().Unmap().WithZone(""), end.Port())
	}
	return dataplane.Flow{Client: strip(flow.Client), Server: strip(flow.Server)}
}

// isConnection refuses a flow that flower would read as a wildcard.
func isConnection(flow dataplane.Flow) bool {
	return flow.Client.IsValid() && flow.Client.Addr().BitLen() == flow.Server.Addr().BitLen() &&
		flow.Client.Port() != 0 && flow.Server.Port() != 0
}

// bind returns the tenants whose rules may have changed, as do unbind and expire.
func (m *model) bind(now time.Time, next dataplane.Binding) (touched []*tenant, err error) {
	next.Flow = plain(next.Flow)
	b := m.bindings[next.Flow]
	switch {
	case m.tenants[next.Tenant] == nil || b != nil && b.Generation > next.Generation:
		return nil, nil
	case !isConnection(next.Flow):
		return nil, fmt.Errorf("bind %s to tenant %q: with %s it is not a TCP connection", next.Flow.Client, next.Tenant, next.Flow.Server)
	case b == nil && len(m.bindings) >= mostBindings:
		return nil, fmt.Errorf("bind %s to tenant %q: the card already knows %d connections", next.Flow.Client, next.Tenant, mostBindings)
	case b == nil:
		m.arrivals++
		b = &binding{arrival: m.arrivals}
	case b.Binding == next:
		b.expires = now.Add(dataplane.BindingLife)
		return nil, nil
	default:
		touched = m.forget(b)
	}
	b.Binding, b.expires = next, now.Add(dataplane.BindingLife)
	return append(touched, m.remember(b)...), nil
}

func (m *model) unbind(flow dataplane.Flow, generation uint64) (touched []*tenant) {
	if b := m.bindings[plain(flow)]; b != nil && b.Generation <= generation {
		return m.forget(b)
	}
	return nil
}

func (m *model) expire(now time.Time) (touched []*tenant) {
	seen := map[*tenant]bool{}
	for _, b := range m.bindings {
		if now.Before(b.expires) {
			continue
		}
		for _, t := range m.forget(b) {
			if !seen[t] {
				seen[t], touched = true, append(touched, t)
			}
		}
	}
	return touched
}

func (m *model) remember(b *binding) []*tenant {
	b.owner, b.landlord = m.tenants[b.Tenant], nil
	if s := m.tree.find(b.Flow.Client.Addr()); s != nil && !s.proxy {
		b.landlord = m.tenants[s.tenant]
	}
	m.bindings[b.Flow] = b
	b.owner.flows = with(b.owner.flows, b)
	if b.isGuest() {
		b.landlord.guests = with(b.landlord.guests, b)
	}
	return b.concerns()
}

func (m *model) forget(b *binding) []*tenant {
	delete(m.bindings, b.Flow)
	delete(b.owner.flows, b.Flow)
	if b.isGuest() {
		delete(b.landlord.guests, b.Flow)
	}
	return b.concerns()
}

func with(flows map[dataplane.Flow]*binding, b *binding) map[dataplane.Flow]*binding {
	if flows == nil {
		flows = map[dataplane.Flow]*binding{}
	}
	flows[b.Flow] = b
	return flows
}

func (b *binding) isGuest() bool { return b.landlord != nil && b.landlord != b.owner }

// concerns returns the tenants that may have a rule for the flow. Usually there are none.
func (b *binding) concerns() (tenants []*tenant) {
	if b.owner.held {
		tenants = append(tenants, b.owner)
	}
	if b.isGuest() {
		tenants = append(tenants, b.landlord)
	}
	return tenants
}
