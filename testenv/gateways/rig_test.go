package gateways

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/daemon"
	"github.com/weir/weir/testenv/model"
	"github.com/weir/weir/testenv/need"
)

const (
	patience = time.Minute
	poll     = 10 * time.Millisecond
	hello    = `{"model": "small", "max_tokens": 5, "messages": [{"role": "user", "content": "Hello"}]}`

	onSocket = `gateways: {http: "unix:http.sock"}`
	onPort   = `gateways: {http: "127.0.0.1:0"}`
)

// site is a weir and a model server. Each tenant's key is its name and "-key".
type site struct {
	*daemon.Daemon
	t        *testing.T
	dir      string
	model    string                      // its address
	received atomic.Pointer[http.Header] // by the model server, with its latest request
	stop     func()
}

// start takes a policy's listeners, then the settings of each tenant and of the pool in YAML's flow style.
func start(t *testing.T, listeners string, tenants map[string]string, pool ...string) *site {
	t.Helper()
	dir, err := os.MkdirTemp("", "weir") //nolint:usetesting // t.TempDir is too long for a socket.
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	s := &site{t: t, dir: dir}
	answers := model.New(model.Config{})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.received.Store(new(r.Header.Clone()))
		answers.ServeHTTP(w, r)
	}))
	t.Cleanup(upstream.Close)
	s.model = upstream.Listener.Addr().String()

	text := fmt.Sprintf("state: state\n%s\nunmetered: [/tokenize]\nmodels: {small: {input: 1, output: 1}}\npools: {main: {url: %q%s}}\ntenants:\n", listeners, upstream.URL, strings.Join(append([]string{""}, pool...), ", "))
	for name, settings := range tenants {
		text += fmt.Sprintf("  %s: {keys: [%s], %s}\n", name, policy.Digest(sha256.Sum256([]byte(name+"-key"))), settings)
	}
	s.Daemon, err = daemon.Open(s.write("policy.yaml", text), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-done)
	})
	t.Cleanup(func() {
		s.Abort()
		s.stop()
	})
	return s
}

func (s *site) write(name, text string) string {
	path := filepath.Join(s.dir, name)
	require.NoError(s.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// localize reads a file of the repository, and changes only its addresses and paths.
func (s *site) localize(file string, more ...string) string {
	text, err := os.ReadFile(filepath.Join("../..", file))
	require.NoError(s.t, err)
	return strings.NewReplacer(append(more, "127.0.0.1:8000", s.model, "/run/weir", s.dir, "/etc/traefik", s.dir)...).Replace(string(text))
}

// freeAddress has a host of its own, so no other test can take the port before a program does.
func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.%d.%d.1:0", 1+rand.N(250), rand.N(250)))
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// run starts a gateway, and waits until a request with no key gets weir's 401 through it.
func (s *site) run(address, program string, args ...string) {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), need.Program(s.t, program), args...)
	cmd.Dir, cmd.Stderr, cmd.Stdout = s.dir, s.t.Output(), s.t.Output()
	cmd.Env = append(os.Environ(), "HOME="+s.dir, "XDG_CONFIG_HOME="+s.dir, "XDG_DATA_HOME="+s.dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(s.t, cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() })
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		assert.Equal(t, http.StatusUnauthorized, send(t, anew, "POST http://"+address+model.ChatPath, hello).status)
	}, patience, poll)
}

// anew makes a connection for each request.
var anew = &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}

type reply struct {
	status int
	header http.Header
	body   string
}

// send takes a method and a URL, and header lines.
func send(t require.TestingT, client *http.Client, line, body string, header ...string) reply {
	method, url, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	require.NoError(t, err)
	for _, field := range header {
		name, value, _ := strings.Cut(field, ": ")
		request.Header.Add(name, value)
	}
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return reply{response.StatusCode, response.Header, string(text)}
}

// sendPatiently asks again after a 503, as a budget's store may be slow on a busy machine.
func sendPatiently(t *testing.T, client *http.Client, line, body string, header ...string) reply {
	for deadline := time.Now().Add(patience); ; time.Sleep(poll) {
		if got := send(t, client, line, body, header...); got.status != http.StatusServiceUnavailable || time.Now().After(deadline) {
			return got
		}
	}
}

func keyOf(tenant string) string { return "Authorization: Bearer " + tenant + "-key" }

const asJSON = "Content-Type: application/json"

func (s *site) dial(context.Context, string, string) (net.Conn, error) {
	address := s.Addr(daemon.GatewaysHTTP)
	return net.Dial(address.Network(), address.String())
}

// direct is a client of weir's HTTP listener, whatever host a URL names.
func (s *site) direct() *http.Client {
	return &http.Client{Timeout: patience, Transport: &http.Transport{DialContext: s.dial, DisableKeepAlives: true}}
}

func (s *site) call(name, body string) reply {
	return send(s.t, s.direct(), "POST http://localhost/v1/"+name, body, asJSON)
}

func (s *site) traffic(tenant string) *weirv1.PoolTraffic {
	conn, err := grpc.NewClient("unix://"+s.Addr(daemon.Admin).String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(s.t, err)
	defer conn.Close()
	status, err := weirv1.NewAdminClient(conn).Status(s.t.Context(), &weirv1.StatusRequest{Tenant: tenant})
	require.NoError(s.t, err)
	if pools := status.GetTenants()[0].GetPools(); len(pools) > 0 {
		return pools[0]
	}
	return nil
}
