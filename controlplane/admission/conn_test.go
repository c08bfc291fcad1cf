package admission

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/dataplane"
)

const twoTenants = "tenants: {chat: {sources: 10.1.0.0/16}, code: {}}\n"

func TestConnectionIsBoundFromFirstUseUntilClose(t *testing.T) {
	r := newRig(t, twoTenants)
	conn := r.connect("[::ffff:10.2.0.5]:1000")
	require.Empty(t, r.kernel.bindings)
	id := r.admitted("code", 1, conn)
	require.Equal(t, "code", r.boundTo(conn))
	require.Equal(t, netip.MustParseAddrPort("10.2.0.5:1000"), conn.flow.Client)

	conn.Close()
	r.settle(id, 1)
	require.False(t, conn.Bind(r.caller("code")))
	require.Empty(t, r.kernel.bindings)
	require.Greater(t, r.connect("10.2.0.5:1000").generation, conn.generation)
}

func TestBindingOfALiveConnectionIsRenewed(t *testing.T) {
	r := newRig(t, twoTenants)
	conn := r.connect("10.2.0.5:1000")
	conn.Bind(r.caller("code"))
	r.pass(dataplane.BindingLife)
	clear(r.kernel.bindings)
	r.admitted("code", 1, conn)
	require.Equal(t, "code", r.boundTo(conn))
}

func TestRefusalRestoresABindingLostToAStraySYN(t *testing.T) {
	r := newSpentRig(t)
	conn := r.connect("10.2.0.5:1000")
	r.flood(30, conn)
	clear(r.kernel.bindings)
	r.flood(1, conn)
	require.Equal(t, "noisy", r.boundTo(conn))
}

func TestAddressThatMixesTenantsOnAConnectionIsNotBound(t *testing.T) {
	r := newRig(t, twoTenants)
	mixed, sibling, elsewhere := r.connect("10.9.0.1:1000"), r.connect("10.9.0.1:1001"), r.connect("10.9.0.2:1000")
	for _, conn := range []*Conn{mixed, sibling, elsewhere} {
		r.admitted("chat", 1, conn)
	}
	r.admitted("code", 1, mixed)
	require.False(t, r.connect("10.9.0.1:1002").Bind(r.caller("chat")))
	require.Len(t, r.kernel.bindings, 1)
	require.Equal(t, "chat", r.boundTo(elsewhere))
}

func TestLoadBalancersAreNotBound(t *testing.T) {
	r := newRig(t, twoTenants)
	bound := func(client string, forwarded bool) bool {
		conn := r.connect(client)
		conn.Bind(r.caller("chat"))
		if forwarded {
			conn.Forwarded()
		}
		return r.boundTo(conn) != ""
	}
	require.False(t, bound("10.9.0.1:1000", true))
	require.True(t, bound("10.1.0.1:1000", true), "the tenant's own load balancer")
	require.True(t, bound("10.9.0.1:1001", false))

	r.Reload(parse(t, twoTenants+"proxies: 10.9.0.0/28"))
	require.Len(t, r.kernel.bindings, 1)
	require.False(t, bound("10.9.0.1:1002", false))
	require.True(t, bound("10.8.0.1:1000", true), "with proxies listed, a header proves nothing")
}

func TestAnotherTenantsKeyFromASourceRaisesAnAlert(t *testing.T) {
	r := newRig(t, twoTenants)
	r.admitted("chat", 1, r.connect("10.1.0.5:1000"))
	require.Empty(t, r.status("chat").Alerts)

	r.admitted("code", 1, r.connect("10.1.0.5:1001"))
	r.Reload(parse(t, twoTenants))
	require.True(t, r.kernel.shared["chat"])
	require.Equal(t, SignalSharedSources, r.status("chat").Alerts[0].Signal)

	r.Reload(parse(t, "tenants: {chat: {sources: 10.1.1.0/24}, code: {}}"))
	require.False(t, r.kernel.shared["chat"])
	require.Empty(t, r.status("chat").Alerts)
}
