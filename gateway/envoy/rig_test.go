package envoy

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/api"
	"github.com/weir/weir/gateway/envoy/envoytest"
	"github.com/weir/weir/gateway/proxy/proxytest"
	"github.com/weir/weir/testenv/model"
)

type config = proxytest.Config

// rig is a gate with a proxy, the gateways' server, and a stand-in for Envoy before one model server.
type rig struct {
	*proxytest.Rig
	t        *testing.T
	server   *api.Server
	address  string // of server
	envoy    *envoytest.Envoy
	model    *model.Server
	upstream string
}

func start(t *testing.T, c config) *rig { return startWith(t, c, Register) }

func startWith(t *testing.T, c config, register func(*api.Server, *admission.Gate)) *rig {
	t.Helper()
	r := &rig{t: t, model: model.New(model.Config{})}
	if c.Upstream == nil {
		c.Upstream = r.model
	}
	upstream := httptest.NewServer(c.Upstream)
	t.Cleanup(upstream.Close)
	c.URL, r.upstream = upstream.URL, upstream.URL
	r.Rig = proxytest.Start(t, c)

	r.server = api.NewGateway(r.Gate, nil)
	register(r.server, r.Gate)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r.address = listener.Addr().String()
	served := make(chan error, 1)
	go func() { served <- r.server.Serve(listener) }()
	conn, err := grpc.NewClient(r.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	r.envoy = &envoytest.Envoy{Weir: conn, Upstream: upstream.Client().Transport}
	t.Cleanup(func() {
		assert.NoError(t, conn.Close())
		assert.NoError(t, r.server.Shutdown(context.WithoutCancel(t.Context())))
		assert.NoError(t, <-served)
		proxytest.Await(t, func() bool { return r.Traffic("chat").InFlight+r.Traffic("other").InFlight == 0 })
	})
	return r
}

func chatRequest(ctx context.Context, base, key string, body []byte) *http.Request {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, base+model.ChatPath, bytes.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+key)
	return request
}

func (r *rig) chat(body []byte) *http.Request {
	return chatRequest(r.t.Context(), r.upstream, proxytest.ChatKey, body)
}

// answer is a response that has been read to its end.
type answer struct {
	status int
	header http.Header
	body   string
	err    error
}

func fetch(via http.RoundTripper, request *http.Request) answer {
	response, err := via.RoundTrip(request)
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(body), err}
}

func (r *rig) do(request *http.Request) answer {
	r.t.Helper()
	a := fetch(r.envoy, request)
	require.NoError(r.t, a.err)
	return a
}

func (r *rig) later(request *http.Request) <-chan answer {
	answered := make(chan answer, 1)
	go func() { answered <- fetch(r.envoy, request) }()
	return answered
}
