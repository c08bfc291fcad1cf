package api

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/reconcile"
	"github.com/weir/weir/dataplane"
)

var chatKey, chatDigest = policy.NewKey()

// fixture is a Gateway server on a socket, with the tenants chat and other. Its clock stands still.
type fixture struct {
	weirv1.GatewayClient
	t      testing.TB
	gate   *admission.Gate
	plane  *bindings
	server *Server
	conn   *grpc.ClientConn
	// elapsed is how far the test has moved the clock.
	elapsed atomic.Int64
}

func newFixture(t testing.TB, chatLimits string) *fixture {
	t.Helper()
	return fixtureWith(t, `
pools: {main: {url: "http://127.0.0.1:8000"}}
tenants:
  chat: {owner: chat-team, keys: [`+chatDigest.String()+`], limits: `+chatLimits+`}
  other: {sources: [10.9.0.0/16]}
`)
}

// fixtureWith takes a policy's pools and tenants.
func fixtureWith(t testing.TB, sections string) *fixture {
	t.Helper()
	p, err := policy.Parse("weir.yaml", []byte(`
gateways: {listen: "127.0.0.1:0"}
kernel: {interfaces: [eth0], ports: [8443]}`+sections))
	require.NoError(t, err)
	logger := slog.New(slog.DiscardHandler)
	f := &fixture{t: t, plane: &bindings{flows: map[dataplane.Flow]dataplane.Binding{}}}
	reconciler := reconcile.New(logger)
	reconciler.Add("xdp", f.plane)
	require.NoError(t, reconciler.Apply(p))
	go reconciler.Run(t.Context())

	start := time.Now()
	now := func() time.Time { return start.Add(time.Duration(f.elapsed.Load())) }
	f.gate = admission.New(p, admission.Options{Logger: logger, Enforcer: reconciler, Now: now})
	go f.gate.Run(t.Context())
	f.server = NewGateway(f.gate, nil)
	f.conn = serve(t, f.server)
	f.GatewayClient = weirv1.NewGatewayClient(f.conn)
	return f
}

// serve returns a client with gRPC's own codec, so each test also checks weirv1.Codec against it.
func serve(t testing.TB, server *Server) *grpc.ClientConn {
	t.Helper()
	listener, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	require.NoError(t, err)
	served := make(chan error)
	go func() { served <- server.Serve(listener) }()
	conn, err := grpc.NewClient("unix://"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() {
		conn.Close()
		assert.NoError(t, server.Shutdown(context.WithoutCancel(t.Context())))
		assert.NoError(t, <-served)
	})
	return conn
}

func (f *fixture) admit(req *weirv1.AdmitRequest) *weirv1.AdmitResponse {
	f.t.Helper()
	response, err := f.Admit(f.t.Context(), req)
	require.NoError(f.t, err)
	return response
}

// traffic sums up what chat has asked of the pool.
func (f *fixture) traffic() admission.PoolTraffic {
	f.t.Helper()
	chat, err := f.gate.Tenant("chat")
	require.NoError(f.t, err)
	if len(chat.Pools) == 0 {
		return admission.PoolTraffic{}
	}
	return chat.Pools[0]
}

func (f *fixture) awaitBound(want map[string]string) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(t *assert.CollectT) {
		assert.Equal(t, want, f.plane.tenantsByClient())
	}, 10*time.Second, time.Millisecond)
}

func connection(client string, generation uint64) *weirv1.Connection {
	return &weirv1.Connection{Client: client, Server: "10.0.0.1:8443", Generation: generation}
}

func assertCode(t testing.TB, want codes.Code, err error) {
	t.Helper()
	assert.Equal(t, want, status.Code(err), "%v", err)
}

// assertMessage compares a message with one in protobuf's text format.
func assertMessage(t testing.TB, want string, got proto.Message) {
	t.Helper()
	expected := got.ProtoReflect().New().Interface()
	require.NoError(t, prototext.Unmarshal([]byte(want), expected))
	assert.Equal(t, prototext.Format(expected), prototext.Format(got))
}

// bindings is a data plane that only remembers which flows are bound.
type bindings struct {
	mu    sync.Mutex
	flows map[dataplane.Flow]dataplane.Binding
}

func (*bindings) Apply(dataplane.State) error       { return nil }
func (*bindings) Hold(string, time.Duration) error  { return nil }
func (*bindings) Status() (dataplane.Status, error) { return dataplane.Status{}, nil }
func (*bindings) Close() error                      { return nil }

func (b *bindings) Bind(binding dataplane.Binding) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if binding.Generation >= b.flows[binding.Flow].Generation {
		b.flows[binding.Flow] = binding
	}
	return nil
}

func (b *bindings) Unbind(flow dataplane.Flow, generation uint64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if generation >= b.flows[flow].Generation {
		delete(b.flows, flow)
	}
	return nil
}

func (b *bindings) tenantsByClient() map[string]string {
	b.mu.Lock()
	defer b.mu.Unlock()
	tenants := map[string]string{}
	for flow, binding := range b.flows {
		tenants[flow.Client.String()] = binding.Tenant
	}
	return tenants
}
