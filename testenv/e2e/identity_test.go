package e2e

import (
	"net/http"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/model"
	"github.com/weir/weir/testenv/netns"
	"github.com/weir/weir/testenv/rig"
	"github.com/weir/weir/testenv/rig/rigtest"
)

const quietAndNoisy = `
tenants:
  quiet: {keys: [{{key "quiet"}}]}
  noisy: {keys: [{{key "noisy"}}], limits: {requests: 1/h, tokens: 10k/m, refusals: {rate: 1/s, burst: 5}}}`

func newSharedSite(t *testing.T) site {
	t.Helper()
	s := newSite(t)
	s.StartModel(model.Config{})
	s.StartWeir(s.Proxy() + rigtest.Gateways + quietAndNoisy)
	return s
}

// The proxy's listener is dual-stack, so it sees an IPv4 client as ::ffff:192.0.2.10.
func TestFlooderIsDroppedAndItsNeighborAtTheSameAddressIsNot(t *testing.T) {
	t.Parallel()
	for name, address := range map[string]netip.Addr{"IPv4": addressA, "IPv6": netns.ClientIPv6[0]} {
		t.Run(name, func(t *testing.T) {
			s := newSharedSite(t)
			defer s.flood(s.NewClient(s.Target("noisy", address)))()
			s.Await("a drop", func() bool { return s.Metrics().Dropped("noisy") > 0 })
			s.assertQuietUntouched(s.NewClient(s.Target("quiet", address)))
		})
	}
}

func TestConnectionThatCarriesTwoTenantsIsNotBound(t *testing.T) {
	s := newSharedSite(t)
	bindings := func() int64 { return s.Metrics().Sum("weir_kernel_bindings") }
	quiet := s.NewClient(s.Target("quiet", addressA))
	noisy := quiet.WithKey(rig.Key("noisy"))

	s.expect(http.StatusOK, quiet, short)
	s.Await("the binding", func() bool { return bindings() == 1 })
	s.expect(http.StatusOK, noisy, short)
	s.Await("its withdrawal", func() bool { return bindings() == 0 })

	require.Greater(t, s.report("noisy", 100_000), patience)
	s.expect(http.StatusTooManyRequests, noisy, short)
	s.assertQuietUntouched(quiet)
	assert.Zero(t, s.Metrics().Dropped("noisy"))
	assert.Zero(t, bindings())
}

func TestPromiseIdentityIsAuthenticated(t *testing.T) {
	s := newSharedSite(t)
	body := []byte(`{"model":"m","messages":[{"role":"user","content":"tokens=30,0,12"}],"user":"quiet"}`)

	s.expect(http.StatusUnauthorized, s.NewClient(s.Target("stranger", addressA)), body)
	noisy := s.NewClient(s.Target("noisy", addressA))
	s.expect(http.StatusOK, noisy, body)
	s.expect(http.StatusTooManyRequests, noisy, body)

	s.Await("the charge", func() bool { return s.Metrics().Sum("weir_tokens_total", "tenant=noisy") == 42 })
	assert.Zero(t, s.Metrics().Sum("weir_requests_total", "tenant=quiet"))
	assert.NotContains(t, s.Weir.Log(), rig.Key(""))
}

func TestIPv4ClientOfADualStackListenerMatchesIPv4Sources(t *testing.T) {
	s := newSite(t)
	s.StartModel(model.Config{})
	s.StartWeir(s.Proxy() + `
tenants:
  owner: {keys: [{{key "owner"}}], sources: [192.0.2.10]}
  guest: {keys: [{{key "guest"}}]}`)
	alerts := func() int64 { return s.Metrics().Sum("weir_alert", "tenant=owner") }

	s.expect(http.StatusOK, s.NewClient(s.Target("guest", addressB)), short)
	assert.Zero(t, alerts())
	s.expect(http.StatusOK, s.NewClient(s.Target("guest", addressA)), short)
	assert.EqualValues(t, 1, alerts())
}
