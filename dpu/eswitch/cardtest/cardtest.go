// Package cardtest gives a test a client, a card and a host, each a network namespace.
package cardtest

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/weir/weir/testenv/netns"
	"github.com/weir/weir/testenv/netns/netnstest"
)

// The card's interfaces, towards the client and towards the host.
const (
	Uplink = "p0"
	Host   = "pf0hpf"
)

// New returns a client and a host with the addresses of a netns.Pair, and the card between them.
// A bridge stands in for Open vSwitch: it forwards, both ways, whatever XDP and tc leave alone.
func New(t testing.TB) (hosts *netns.Pair, card *netns.Namespace) {
	t.Helper()
	hosts = &netns.Pair{Client: netnstest.New(t), Server: netnstest.New(t)}
	card = netnstest.New(t)
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs(), MulticastSnooping: new(false)}
	bridge.Name = "br0"
	require.NoError(t, card.Netlink.LinkAdd(bridge), "make a bridge")

	ends := map[string]netns.End{
		Uplink: {Namespace: hosts.Client, Name: netns.Interface, Addresses: onLink(append(netns.ClientIPv4[:], netns.ClientIPv6[:]...)...)},
		Host:   {Namespace: hosts.Server, Name: netns.Interface, Addresses: onLink(netns.ServerIPv4, netns.ServerIPv6)},
	}
	for name, end := range ends {
		require.NoError(t, netns.Connect(end, netns.End{Namespace: card, Name: name}))
		port, err := card.Netlink.LinkByName(name)
		require.NoError(t, err)
		require.NoError(t, card.Netlink.LinkSetMaster(port, bridge))
	}
	require.NoError(t, card.Netlink.LinkSetUp(bridge))
	return hosts, card
}

func onLink(addresses ...netip.Addr) (prefixes []netip.Prefix) {
	for _, address := range addresses {
		prefixes = append(prefixes, netip.PrefixFrom(address, address.BitLen()-8))
	}
	return prefixes
}
