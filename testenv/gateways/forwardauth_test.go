package gateways

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/api"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/gateway/forwardauth"
	"github.com/weir/weir/testenv/model"
)

const (
	forgedConnection = "Weir-Connection: 10.0.0.9 4000 10.0.0.1 8080 1"
	asPost, toChat   = "X-Forwarded-Method: POST", "X-Forwarded-Uri: " + model.ChatPath
)

// bindings is a kernel tier that only remembers each flow that was ever bound.
type bindings struct{ tenants sync.Map }

func (*bindings) Hold(string, time.Duration)       {}
func (*bindings) ShareSources(string, bool)        {}
func (*bindings) Unbind(dataplane.Flow, uint64)    {}
func (b *bindings) Bind(binding dataplane.Binding) { b.tenants.Store(binding.Flow, binding.Tenant) }

func (b *bindings) all() map[dataplane.Flow]string {
	all := map[dataplane.Flow]string{}
	for flow, tenant := range b.tenants.Range {
		all[flow.(dataplane.Flow)] = tenant.(string)
	}
	return all
}

func TestOnlyTheConnectionThatNginxStatesIsBound(t *testing.T) {
	t.Parallel()
	// The daemon lends its policy and its model server. This gate, with its kernel, is the one asked.
	s, address, kernel := start(t, onPort, limited), freeAddress(t), new(bindings)
	p, err := policy.Load(filepath.Join(s.dir, "policy.yaml"))
	require.NoError(t, err)
	gate := admission.New(p, admission.Options{Logger: slog.New(slog.DiscardHandler), Enforcer: kernel})
	auth := forwardauth.New(t.Context(), gate)
	listener, err := net.Listen("unix", filepath.Join(s.dir, "http.sock"))
	require.NoError(t, err)
	server := http.Server{Handler: auth.Nginx(api.NewHTTP(t.Context(), gate))}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	s.runNginx(address)
	others := httptest.NewServer(auth)
	defer others.Close()

	chat := "POST http://" + address + model.ChatPath
	require.Equal(t, http.StatusOK, send(t, anew, "GET "+others.URL, "", asPost, toChat, keyOf("free"), forgedConnection).status)
	require.Equal(t, http.StatusOK, send(t, anew, chat, hello, keyOf("free"), "X-Forwarded-For: 10.0.0.9").status)
	assert.Empty(t, kernel.all())

	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer conn.Close()
	client := &http.Client{Timeout: patience, Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}}
	require.Equal(t, http.StatusOK, send(t, client, chat, hello, keyOf("free"), forgedConnection).status)
	flow := dataplane.Flow{Client: netip.MustParseAddrPort(conn.LocalAddr().String()), Server: netip.MustParseAddrPort(address)}
	assert.Equal(t, map[dataplane.Flow]string{flow: "free"}, kernel.all())
}

func TestForwardAuthRefusesAnUnclearQuestion(t *testing.T) {
	t.Parallel()
	s := start(t, onPort, limited)
	const auth = "GET http://localhost/v1/auth"
	assert.Equal(t, http.StatusBadRequest, send(t, s.direct(), auth, "", asPost, keyOf("free")).status)
	assert.Equal(t, http.StatusBadRequest, send(t, s.direct(), auth, "", asPost, toChat, toChat, keyOf("free")).status)
	fromAPage := send(t, s.direct(), "GET http://page.test/v1/auth/nginx", "", asPost, toChat, keyOf("free"), forgedConnection)
	assert.Equal(t, http.StatusMisdirectedRequest, fromAPage.status)
	assert.Nil(t, s.traffic("free"))
}

func TestForwardAuthRefusesOnlyThoseWhoseBudgetIsSpent(t *testing.T) {
	t.Parallel()
	s := start(t, onSocket, map[string]string{
		"shop":    "customers: {header: X-Customer, limits: {tokens: 100/mo}}",
		"watched": "enforce: false, limits: {tokens: 100/mo}",
		"free":    "",
	}, "limits: {output_tokens: 1M/mo}")
	ask := func(header ...string) reply {
		return sendPatiently(t, s.direct(), "GET http://localhost/v1/auth", "", append(header, asPost, toChat)...)
	}
	for _, tenant := range []string{"shop", "watched"} {
		require.Equal(t, http.StatusOK, ask(keyOf(tenant), "X-Customer: acme").status)
		s.call("report", `{"tenant": "`+tenant+`", "customer": "acme", "usage": {"output": 100}}`)
	}
	assert.Contains(t, ask(keyOf("shop"), "X-Customer: acme").body, "this customer's tokens")
	assert.Equal(t, http.StatusOK, ask(keyOf("shop"), "X-Customer: other").status)
	assert.Equal(t, http.StatusOK, ask(keyOf("watched")).status)

	s.call("report", `{"tenant": "watched", "usage": {"output": 1000000}}`)
	assert.Contains(t, ask(keyOf("free")).body, "in pool main")
}
