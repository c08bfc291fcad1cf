package netns

import (
	"context"
	"net"
	"net/netip"
)

// Interface is the name of the veth in both namespaces of a Pair.
const Interface = "veth0"

// The addresses of a Pair, from the ranges kept for documentation. The client has three of each
// family, so that it can play several tenants.
var (
	ServerIPv4 = netip.MustParseAddr("192.0.2.1")
	ServerIPv6 = netip.MustParseAddr("2001:db8::1")
	ClientIPv4 = [...]netip.Addr{
		netip.MustParseAddr("192.0.2.10"),
		netip.MustParseAddr("192.0.2.11"),
		netip.MustParseAddr("192.0.2.12"),
	}
	ClientIPv6 = [...]netip.Addr{
		netip.MustParseAddr("2001:db8::10"),
		netip.MustParseAddr("2001:db8::11"),
		netip.MustParseAddr("2001:db8::12"),
	}
)

// Pair is a client host and a server host, joined by a veth.
type Pair struct {
	Client, Server *Namespace
}

// NewPair makes both hosts and connects them.
func NewPair() (*Pair, error) {
	client, err := New()
	if err != nil {
		return nil, err
	}
	server, err := New()
	if err != nil {
		client.Close()
		return nil, err
	}
	pair := &Pair{Client: client, Server: server}
	if err := pair.Connect(); err != nil {
		pair.Close()
		return nil, err
	}
	return pair, nil
}

// Connect makes the pair's veth. Call it only to replace one that was deleted.
func (p *Pair) Connect() error {
	return Connect(
		End{p.Client, Interface, onLink(append(ClientIPv4[:], ClientIPv6[:]...)...)},
		End{p.Server, Interface, onLink(ServerIPv4, ServerIPv6)},
	)
}

// DialFrom returns a dial function that connects from one of the client's addresses.
func (p *Pair) DialFrom(source netip.Addr) func(ctx context.Context, network, address string) (net.Conn, error) {
	return p.Client.Dialer(&net.Dialer{LocalAddr: &net.TCPAddr{IP: source.AsSlice()}})
}

// Close lets go of both hosts.
func (p *Pair) Close() {
	p.Client.Close()
	p.Server.Close()
}

func onLink(addresses ...netip.Addr) []netip.Prefix {
	prefixes := make([]netip.Prefix, len(addresses))
	for i, address := range addresses {
		prefixes[i] = netip.PrefixFrom(address, address.BitLen()-8)
	}
	return prefixes
}
