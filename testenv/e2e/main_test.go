// Package e2e tests the real weir binary, between namespaces.
package e2e

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/testenv/load"
	"github.com/weir/weir/testenv/model"
	"github.com/weir/weir/testenv/netns"
	"github.com/weir/weir/testenv/rig/rigtest"
)

func TestMain(m *testing.M) { rigtest.Main(m) }

// patience bounds what should take no time at all.
const patience = 30 * time.Second

var (
	addressA, addressB, addressC = netns.ClientIPv4[0], netns.ClientIPv4[1], netns.ClientIPv4[2]

	short = model.Request{Tokens: model.Tokens{Input: 20, Output: 1}, MaxTokens: 1}.Body()
)

// site adds the steps that these tests share.
type site struct {
	*rigtest.Site
	t *testing.T
}

// newSite also marks the test as parallel.
func newSite(t *testing.T) site {
	t.Helper()
	t.Parallel()
	return site{rigtest.NewSite(t), t}
}

// startPlainNginx starts an nginx that answers 200 to everything, and knows nothing of weir.
func (s site) startPlainNginx() { s.StartNginx("", "return 200;") }

// expect sends one request, and requires its status.
func (s site) expect(status int, client *load.Client, body []byte) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	outcome := client.Send(ctx, body)
	require.NoError(s.t, outcome.Err)
	require.Equal(s.t, status, outcome.Status)
}

// answered reports whether one request on a new connection is answered before TCP would send it again.
func (s site) answered(target load.Target) bool {
	client := load.NewClient(target)
	defer client.Close()
	return client.Run(s.t.Context(), load.Plan{Requests: 1, Duration: 150 * time.Millisecond}, short).Unanswered == 0
}

// awaitDrop asks until the kernel has dropped one more of the tenant's packets.
func (s site) awaitDrop(tenant string, target load.Target) {
	s.t.Helper()
	before := s.Metrics().Dropped(tenant)
	s.Await("a drop", func() bool { return !s.answered(target) && s.Metrics().Dropped(tenant) > before })
}

// flood ignores 429s until stop is called, which returns what the flood got.
func (s site) flood(client *load.Client) (stop func() load.Result) {
	ctx, cancel := context.WithCancel(s.t.Context())
	wait := client.Start(ctx, load.Plan{Callers: 8, Requests: 20_000, Duration: patience}, short)
	return func() load.Result {
		cancel()
		return wait()
	}
}

// report charges a tenant for usage with no reservation, and returns the hold.
func (s site) report(tenant string, tokens int64) time.Duration {
	s.t.Helper()
	response, err := s.Gateway().Report(s.t.Context(), &weirv1.ReportRequest{Tenant: tenant, Usage: &weirv1.Usage{Output: tokens}})
	require.NoError(s.t, err)
	return time.Duration(response.GetHoldMs()) * time.Millisecond
}

// openStream starts a streamed answer. Calling finish reads the rest, and asserts that it is whole.
func (s site) openStream(client *load.Client, tokens int64) (finish func()) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	s.t.Cleanup(cancel)
	request := model.Request{Tokens: model.Tokens{Input: 20, Output: tokens}, MaxTokens: tokens, Stream: true}
	response, err := client.Open(ctx, request.Body()) //nolint:bodyclose // finish closes it.
	require.NoError(s.t, err)
	require.Equal(s.t, http.StatusOK, response.StatusCode)
	return func() {
		s.t.Helper()
		defer response.Body.Close()
		events, err := io.ReadAll(response.Body)
		require.NoError(s.t, err)
		assert.EqualValues(s.t, tokens, strings.Count(string(events), `"content":" the"`))
		assert.True(s.t, strings.HasSuffix(string(events), "data: [DONE]\n\n"), "the stream has its end")
	}
}

// assertQuietUntouched sends a second of requests, and asserts that the quiet tenant loses nothing.
func (s site) assertQuietUntouched(client *load.Client) {
	s.t.Helper()
	result := client.Run(s.t.Context(), load.Plan{Callers: 4, Rate: 50, Requests: 50, Duration: patience}, short)
	assert.Equal(s.t, 50, result.OK, "%v", result)
	assert.Zero(s.t, s.Metrics().Dropped("quiet"))
}

// protocols runs a test over HTTP/1.1 and over HTTP/2.
func protocols(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Parallel()
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}
