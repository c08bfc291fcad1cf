package e2e

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/load"
	"github.com/weir/weir/testenv/model"
	"github.com/weir/weir/testenv/netns"
	"github.com/weir/weir/testenv/rig/rigtest"
)

const kernelOnly = "kernel: { {{xdp}}, ports: [8443] }\n"

// Each tenant asks for half as much again as its rate. It has callers to spare, since one whose
// packet was dropped waits for TCP to send it again.
func TestKernelAloneHoldsNginxsClientsToTheirRates(t *testing.T) {
	const (
		seconds = 10
		headers = 20 + 32 // `bytes` counts whole IP packets: here IPv4, and TCP with timestamps.
	)
	s := site{rigtest.NewSite(t), t} // Not parallel: a stall at the end would show as a low rate.
	s.startPlainNginx()
	s.StartWeir(kernelOnly + `
tenants:
  requests: {sources: [192.0.2.10], limits: {requests: 100/s}}
  connections: {sources: [192.0.2.11], limits: {connections: 100/s}}
  bytes: {sources: [192.0.2.12], limits: {bytes: 100kB/s}}`)
	assert.Contains(t, s.Run("status"), "native mode")

	plan := load.Plan{Callers: 1000, Rate: 150, Duration: seconds * time.Second}
	connecting, sending := s.Target("", addressB), s.Target("", addressC)
	connecting.NewConnections = true
	requestSize := measureWrites(&sending)
	requests := s.NewClient(s.Target("", addressA)).Start(t.Context(), plan, nil)
	connections := s.NewClient(connecting).Start(t.Context(), plan, nil)
	uploads := s.NewClient(sending).Start(t.Context(), plan, bytes.Repeat([]byte("x"), 800))

	check := func(limit string, rate, got int) {
		allowed := rate + rate*seconds // The burst is one second's worth.
		assert.InEpsilon(t, allowed, got, 0.02, limit)
		assert.Positive(t, s.Metrics().Sum("weir_kernel_packets_total", "tenant="+limit, "reason="+limit))
		t.Logf("%s: nginx served %d of %d allowed (%+.2f%%)", limit, got, allowed, 100*float64(got-allowed)/float64(allowed))
	}
	check("requests", 100, requests().OK)
	check("connections", 100, connections().OK)
	check("bytes", 100_000, uploads().OK*(int(requestSize.Load())+headers))
}

// measureWrites notes the size of the latest write to any of the target's connections.
func measureWrites(target *load.Target) *atomic.Int64 {
	dial, size := target.Dial, new(atomic.Int64)
	target.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return measuredConn{conn.(*net.TCPConn), size}, nil
	}
	return size
}

type measuredConn struct {
	*net.TCPConn
	size *atomic.Int64
}

func (c measuredConn) Write(b []byte) (int, error) {
	c.size.Store(int64(len(b)))
	return c.TCPConn.Write(b)
}

const reportedTenants = rigtest.Gateways + `
defaults: {limits: {tokens: 1000/s}}
tenants:
  debtor: {sources: [192.0.2.10]}
  quiet: {sources: [192.0.2.11]}`

func TestReportStopsATenantForAsLongAsItsDebtLasts(t *testing.T) {
	const debt = 3 * time.Second // 4,000 tokens, less the burst, at 1,000 a second.
	s := newSite(t)
	s.startPlainNginx()
	s.StartWeir(kernelOnly + reportedTenants)
	debtor := s.Target("", addressA)
	s.expect(http.StatusOK, s.NewClient(debtor), nil)

	reported := time.Now()
	assert.InDelta(t, debt.Seconds(), s.report("debtor", 4000).Seconds(), 0.01)
	s.awaitDrop("debtor", debtor)
	s.assertQuietUntouched(s.NewClient(s.Target("", addressB)))
	s.Await("the hold's end", func() bool { return s.answered(debtor) })

	stopped := time.Since(reported)
	assert.Greater(t, stopped, debt-20*time.Millisecond)
	assert.Less(t, stopped, debt+2*time.Second)
	t.Logf("a debt of %v stopped the tenant for %v", debt, stopped)
}

func TestPromiseOtherTrafficIsNeverTouched(t *testing.T) {
	s := newSite(t)
	s.startPlainNginx()
	s.StartWeir(`kernel: { {{xdp}}, ports: [8443], unknown: {connections: 0/s} }
tenants:
  barred: {sources: [192.0.2.10, "2001:db8::10"], limits: {connections: 0/s, requests: 0/s, bytes: 0B/s}}`)
	listener, err := s.Server.Listen("tcp", ":8444")
	require.NoError(t, err)
	defer model.New(model.Config{}).Serve(listener)()

	for _, from := range []struct {
		tenant         string
		client, server netip.Addr
	}{
		{"barred", addressA, netns.ServerIPv4},
		{"barred", netns.ClientIPv6[0], netns.ServerIPv6},
		{"", addressB, netns.ServerIPv4},
	} {
		target := s.Target("", from.client)
		s.awaitDrop(from.tenant, target)
		target.URL = "http://" + netip.AddrPortFrom(from.server, 8444).String() + model.ChatPath
		s.expect(http.StatusOK, s.NewClient(target), model.Request{Tokens: model.Tokens{Input: 100_000}}.Body())
	}
	assert.Zero(t, s.Metrics().Passed("barred"))
}

func TestInterfaceThatIsMadeAgainIsProtectedAgain(t *testing.T) {
	s := newSite(t)
	s.startPlainNginx()
	s.StartWeir(kernelOnly + `tenants: {barred: {sources: [192.0.2.10], limits: {connections: 0/s}}}`)

	veth, err := s.Server.Netlink.LinkByName(netns.Interface)
	require.NoError(t, err)
	require.NoError(t, s.Server.Netlink.LinkDel(veth))
	require.NoError(t, s.Connect())

	s.awaitDrop("barred", s.Target("", addressA))
	s.expect(http.StatusOK, s.NewClient(s.Target("", addressB)), nil)
}
