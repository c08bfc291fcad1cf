// Package proxytest runs the proxy, with a real gate, on loopback for a test.
package proxytest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/proxy"
	"github.com/weir/weir/testenv/certs"
)

// The keys of the tenants "chat" and "other", and of their pool.
const (
	ChatKey  = "chat-secret"
	OtherKey = "other-secret"
	PoolKey  = "pool-secret"
)

// Config says what a rig has beyond the defaults.
type Config struct {
	// Upstream is served on loopback, unless URL names a server that is already running.
	Upstream http.Handler
	URL      string
	// Limits are those of the tenant "chat", and Proxy is more keys of that section; both in YAML's flow style.
	Limits, Proxy string
	// Main is more keys of the pool "main", Pools is more pools, and Chat and Other are more keys
	// of those tenants; in the same style.
	Main, Pools, Chat, Other string
	// TLS, if set, signs the proxy's certificate.
	TLS  *certs.Authority
	Gate admission.Options
	// Models is the policy's section of that name, in the same style.
	Models string
	// Unmetered is the items of the policy's list of that name.
	Unmetered string
	// Ledger is needed only for /weir/usage.
	Ledger ledger.Reader
	// Tune may alter the server before it serves.
	Tune func(*proxy.Server)
}

// Rig is a running proxy. When the test ends it is shut down, and must have no request in flight.
type Rig struct {
	Gate    *admission.Gate
	Server  *proxy.Server
	Address string

	t testing.TB
}

// Start runs a proxy until the test ends.
func Start(t testing.TB, config Config) *Rig {
	t.Helper()
	logger := cmp.Or(config.Gate.Logger, slog.New(slog.DiscardHandler))
	config.Gate.Logger = logger
	gate := admission.New(Policy(t, config), config.Gate)
	go gate.Run(t.Context())
	server, err := proxy.New(gate, config.Ledger, logger)
	require.NoError(t, err)
	if config.Tune != nil {
		config.Tune(server)
	}
	listener, err := proxy.Listen(t.Context(), "127.0.0.1:0")
	require.NoError(t, err)
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()

	r := &Rig{Gate: gate, Server: server, Address: listener.Addr().String(), t: t}
	t.Cleanup(func() {
		_ = server.Shutdown(t.Context()) // That has ended, so this cuts what is left.
		assert.NoError(t, <-served)
		for tenant := range gate.Tenants() {
			for _, traffic := range tenant.Pools {
				assert.Zero(t, traffic.InFlight+traffic.Queued, "a reservation leaked")
			}
		}
	})
	return r
}

// Policy starts the upstream, and returns a policy that leads to it.
func Policy(t testing.TB, config Config) *policy.Policy {
	t.Helper()
	if config.URL == "" {
		upstream := httptest.NewServer(config.Upstream)
		t.Cleanup(upstream.Close)
		config.URL = upstream.URL
	}
	if config.TLS != nil {
		identity := config.TLS.Issue(t)
		config.Proxy = fmt.Sprintf("tls: {cert: %q, key: %q}, %s", identity.CertFile, identity.KeyFile, config.Proxy)
	}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "pool.key"), []byte(PoolKey), 0o600))
	parsed, err := policy.Parse(filepath.Join(dir, "weir.yaml"), fmt.Appendf(nil, `
state: /var/lib/weir
proxy: {listen: "127.0.0.1:0", %s}
pools: {main: {url: %q, key: "file:pool.key", %s}, %s}
models: {%s}
unmetered: [%s]
tenants:
  chat: {keys: [%q], limits: {%s}, %s}
  other: {keys: [%q], %s}
`, config.Proxy, config.URL, config.Main, config.Pools, config.Models, config.Unmetered,
		digest(ChatKey), config.Limits, config.Chat, digest(OtherKey), config.Other))
	require.NoError(t, err)
	return parsed
}

func digest(key string) policy.Digest { return sha256.Sum256([]byte(key)) }

// Traffic returns what a tenant has asked of the pool so far.
func (r *Rig) Traffic(tenant string) admission.PoolTraffic {
	status, err := r.Gate.Tenant(tenant)
	if !assert.NoError(r.t, err) || len(status.Pools) == 0 {
		return admission.PoolTraffic{}
	}
	return status.Pools[0]
}

// Settled waits until "chat" has had a request and has none in flight, and returns its usage.
func (r *Rig) Settled() quota.Usage {
	r.t.Helper()
	Await(r.t, func() bool {
		traffic := r.Traffic("chat")
		return traffic.Admitted > 0 && traffic.InFlight == 0
	})
	return r.Traffic("chat").Settled
}

// Await polls until a condition holds, for long enough to suit a loaded machine.
func Await(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 20*time.Second, 2*time.Millisecond)
}
