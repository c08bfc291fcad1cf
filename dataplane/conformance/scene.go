package conformance

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/testenv/netns"
)

const (
	protectedPort, otherPort = 8443, 8444
	closedPort               = 8445 // protected, but nothing listens
	noisy, quiet             = "noisy", "quiet"

	patience = 20 * time.Second      // for what must happen
	glance   = 20 * time.Millisecond // for what must not, once its drop has been counted
)

// family is the addresses of one IP version. The shared one is no tenant's source.
type family struct {
	name                         string
	server, noisy, quiet, shared netip.Addr
}

var families = []family{
	{"IPv4", netns.ServerIPv4, netns.ClientIPv4[0], netns.ClientIPv4[1], netns.ClientIPv4[2]},
	{"IPv6", netns.ServerIPv6, netns.ClientIPv6[0], netns.ClientIPv6[1], netns.ClientIPv6[2]},
}

// scene is a plane with a noisy tenant and a quiet one, at first both unlimited.
type scene struct {
	family
	t         *testing.T
	plane     dataplane.DataPlane
	hosts     *netns.Pair
	state     dataplane.State
	listeners map[uint16]net.Listener
}

func newScene(t *testing.T, harness Harness, family family) *scene {
	s := &scene{family: family, t: t, listeners: map[uint16]net.Listener{}}
	s.plane, s.hosts = harness.Start(t)
	s.state = dataplane.State{
		Ports:   []uint16{protectedPort, closedPort},
		Tenants: []dataplane.Tenant{{Name: noisy, Sources: only(s.noisy)}, {Name: quiet, Sources: only(s.quiet)}},
	}
	s.apply()
	for _, port := range []uint16{protectedPort, otherPort} {
		listener, err := s.hosts.Server.Listen("tcp", s.address(port))
		require.NoError(t, err)
		t.Cleanup(func() { listener.Close() })
		s.listeners[port] = listener
	}
	return s
}

func only(addr netip.Addr) []netip.Prefix {
	return []netip.Prefix{netip.PrefixFrom(addr, addr.BitLen())}
}

func (s *scene) address(port uint16) string { return netip.AddrPortFrom(s.server, port).String() }

func (s *scene) apply() {
	s.t.Helper()
	state := s.state
	state.Tenants = slices.Clone(state.Tenants)
	require.NoError(s.t, s.plane.Apply(state))
}

// limit sets the noisy tenant's rates.
func (s *scene) limit(rates dataplane.Rates) {
	s.t.Helper()
	s.state.Tenants[0].Rates = rates
	s.apply()
}

// hold holds the noisy tenant.
func (s *scene) hold(remaining time.Duration) {
	s.t.Helper()
	require.NoError(s.t, s.plane.Hold(noisy, remaining))
}

func (s *scene) counts(tenant string) dataplane.Counts {
	status, err := s.plane.Status()
	assert.NoError(s.t, err)
	return status.Tenants[tenant]
}

func (s *scene) bytesAtHost() int {
	link, err := s.hosts.Server.Netlink.LinkByName(netns.Interface)
	require.NoError(s.t, err)
	return int(link.Attrs().Statistics.RxBytes)
}

func (s *scene) awaitDrop(verdict dataplane.Verdict, before uint64) {
	s.t.Helper()
	dropped := func() bool { return s.counts(noisy)[verdict].Packets > before }
	require.Eventually(s.t, dropped, patience, time.Millisecond, "no drop for %s", verdict.Reason())
}

func (s *scene) quietLostNothing() {
	s.t.Helper()
	counts := s.counts(quiet)
	assert.Zero(s.t, counts.Dropped())
	assert.NotZero(s.t, counts[dataplane.Pass].Packets)
}

// cannotConnect checks that the noisy tenant's SYN is dropped, and why.
func (s *scene) cannotConnect(verdict dataplane.Verdict) {
	s.t.Helper()
	before := s.counts(noisy)[verdict].Packets
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	dialed := make(chan error, 1)
	go func() {
		_, err := s.hosts.DialFrom(s.noisy)(ctx, "tcp", s.address(protectedPort))
		dialed <- err
	}()
	s.awaitDrop(verdict, before)
	time.AfterFunc(glance, cancel)
	require.ErrorIs(s.t, <-dialed, context.Canceled)
}

// connection is both ends of a TCP connection.
type connection struct {
	*scene
	client, server net.Conn
}

func (s *scene) dial(from netip.Addr, port uint16) *connection {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	client, err := s.hosts.DialFrom(from)(ctx, "tcp", s.address(port))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { client.Close() })
	server, err := s.listeners[port].Accept()
	require.NoError(s.t, err)
	s.t.Cleanup(func() { server.Close() })
	go io.Copy(server, server) //nolint:errcheck // The echo ends with the test.
	return &connection{s, client, server}
}

func (c *connection) flow() dataplane.Flow {
	return dataplane.Flow{
		Client: netip.MustParseAddrPort(c.client.LocalAddr().String()),
		Server: netip.MustParseAddrPort(c.client.RemoteAddr().String()),
	}
}

func (c *connection) bind(tenant string, spared bool) {
	c.t.Helper()
	require.NoError(c.t, c.plane.Bind(dataplane.Binding{Flow: c.flow(), Tenant: tenant, Generation: 1, Spared: spared}))
}

func send(conn net.Conn, text string) <-chan error {
	sent := make(chan error, 1)
	go func() {
		_, err := io.WriteString(conn, text)
		sent <- err
	}()
	return sent
}

func (c *connection) receives(text string) {
	c.t.Helper()
	got := make([]byte, len(text))
	require.NoError(c.t, c.client.SetReadDeadline(time.Now().Add(patience)))
	_, err := io.ReadFull(c.client, got)
	require.NoError(c.t, err)
	require.Equal(c.t, text, string(got))
}

func (c *connection) echoes(text string) {
	c.t.Helper()
	sent := send(c.client, text)
	c.receives(text)
	require.NoError(c.t, <-sent)
}

// stalls checks that the text is dropped on its way to the server, and why.
func (c *connection) stalls(text string, verdict dataplane.Verdict) {
	c.t.Helper()
	before := c.counts(noisy)[verdict].Packets
	require.NoError(c.t, <-send(c.client, text))
	c.awaitDrop(verdict, before)
	require.NoError(c.t, c.client.SetReadDeadline(time.Now().Add(glance)))
	_, err := c.client.Read(make([]byte, 1))
	require.ErrorIs(c.t, err, os.ErrDeadlineExceeded)
}
