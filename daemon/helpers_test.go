package daemon

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/controlplane/policy"
)

const (
	patience = 20 * time.Second
	poll     = 5 * time.Millisecond
)

var chatKey, chatDigest = policy.NewKey()

// chatPolicy has the limit on its sixth line.
func chatPolicy(requests string) string {
	return `state: state
gateways: {listen: "unix:gateways.sock"}
metrics: {listen: "127.0.0.1:0"}
tenants:
  chat:
    limits: {requests: ` + requests + `}
    keys: [` + chatDigest.String() + `]
`
}

// policyFile keeps its path short enough for the sockets beside it, which t.TempDir does not.
func policyFile(t *testing.T, text string) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "weir") //nolint:usetesting // See above.
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	path := filepath.Join(dir, "weir.yaml")
	write(t, path, text)
	return path
}

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

// running is a daemon that is stopped, with no drain, when the test ends.
type running struct {
	*Daemon
	t    *testing.T
	log  *logBuffer
	stop context.CancelFunc
	wait func() error
}

func start(t *testing.T, path string) *running {
	t.Helper()
	log := new(logBuffer)
	d, err := Open(path, slog.New(slog.NewTextHandler(log, nil)))
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- d.Run(ctx) }()
	r := &running{d, t, log, stop, sync.OnceValue(func() error { return <-done })}
	t.Cleanup(func() {
		d.Abort()
		assert.NoError(t, r.wait())
	})
	return r
}

func (r *running) dial(service Service, security credentials.TransportCredentials) *grpc.ClientConn {
	r.t.Helper()
	target := r.Addr(service).String()
	if r.Addr(service).Network() == "unix" {
		target = "unix://" + target
	}
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(security))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

func (r *running) gateway() weirv1.GatewayClient {
	return weirv1.NewGatewayClient(r.dial(Gateways, insecure.NewCredentials()))
}

func (r *running) admit() *weirv1.AdmitResponse {
	r.t.Helper()
	response, err := r.gateway().Admit(r.t.Context(), &weirv1.AdmitRequest{Key: chatKey})
	require.NoError(r.t, err)
	return response
}

// get asks the metrics listener.
func (r *running) get(path string) (int, string) {
	r.t.Helper()
	response, err := http.Get("http://" + r.Addr(Metrics).String() + path)
	require.NoError(r.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	return response.StatusCode, string(body)
}

func (r *running) awaitUnready() {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		code, _ := r.get("/readyz")
		return code == http.StatusServiceUnavailable
	}, patience, poll)
}

func (r *running) awaitLimit(want string) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		assert.Equal(t, want, r.gate.Policy().Tenants[0].Limits[0].String())
	}, patience, poll)
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
