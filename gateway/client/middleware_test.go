package client

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/testenv/model"
)

var sized = model.Tokens{Input: 300, Cached: 100, Output: 20}

// front meters a reverse proxy to a model server, and returns its URL.
func front(t *testing.T, c *Client, server http.Handler) string {
	back := httptest.NewServer(server)
	t.Cleanup(back.Close)
	target, err := url.Parse(back.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	gateway := httptest.NewServer(c.Meter(proxy, MeterOptions{CustomerHeader: "X-Customer-Id", MaxBody: 8 << 10}))
	t.Cleanup(gateway.Close)
	return gateway.URL
}

func chatRequest(ctx context.Context, base string, stream bool) *http.Request {
	body := model.Request{Tokens: sized, Stream: stream}.Body()
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, base+model.ChatPath, bytes.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+chatKey)
	return req
}

type answer struct {
	status int
	header http.Header
	body   string
}

func fetch(t *testing.T, transport http.RoundTripper, req *http.Request) answer {
	response, err := transport.RoundTrip(req)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return answer{response.StatusCode, response.Header, string(body)}
}

func (s *site) awaitLedger(want Usage) {
	require.EventuallyWithT(s.t, func(t *assert.CollectT) { assert.Equal(t, want, s.ledger()) }, patience, 4*poll)
}

func TestPromiseTheChargeIsWhatTheHandlerReported(t *testing.T) {
	s := newSite(t, chat("{requests: 2/h}"))
	server := model.New(model.Config{})
	base := front(t, s.client(Options{}), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		w.Header().Set("X-Ratelimit-Limit-Tokens", "the account's")
		server.ServeHTTP(w, r)
	}))
	whole := fetch(t, http.DefaultTransport, chatRequest(t.Context(), base, false))
	assert.Equal(t, "1", whole.header.Get("X-Ratelimit-Remaining-Requests"))
	assert.Empty(t, whole.header.Get("X-Ratelimit-Limit-Tokens"))
	streamed := fetch(t, http.DefaultTransport, chatRequest(t.Context(), base, true))
	assert.Contains(t, streamed.body, "[DONE]")
	assert.NotContains(t, streamed.body, "prompt_tokens", "the client did not ask for usage")
	s.awaitLedger(Usage{Input: 400, CacheRead: 200, Output: 40})

	messages := chatRequest(t.Context(), base, false)
	messages.URL.Path = "/v1/messages"
	assert.Contains(t, fetch(t, http.DefaultTransport, messages).body, "rate_limit_error")

	refused := fetch(t, new(Transport), chatRequest(t.Context(), base, false))
	assert.Equal(t, http.StatusTooManyRequests, refused.status)
	assert.Equal(t, "false", refused.header.Get("X-Should-Retry"))
	assert.Contains(t, refused.body, "rate_limit_exceeded")
	assert.Contains(t, refused.body, "2/h")
}

func TestMeterRejectsWhatItCannotAdmit(t *testing.T) {
	s := newSite(t, chat(roomy))
	c := s.client(Options{})
	base := front(t, c, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the handler was called") }))
	body := func(text string) func(*http.Request) {
		return func(r *http.Request) { r.Body, r.ContentLength = io.NopCloser(strings.NewReader(text)), -1 }
	}
	for _, tc := range []struct {
		status int
		spoil  func(*http.Request)
	}{
		{401, func(r *http.Request) { r.Header.Del("Authorization") }},
		{401, func(r *http.Request) { r.Header.Set("Authorization", "Bearer wrong") }},
		{404, func(r *http.Request) { r.URL.Path = "/generate" }},
		{400, func(r *http.Request) { r.Header.Set("Weir-Priority", "urgent") }},
		{400, func(r *http.Request) { r.Header["X-Customer-Id"] = []string{"a", "b"} }},
		{415, func(r *http.Request) { r.Header.Set("Content-Encoding", "gzip") }},
		{400, body("{")},
		{413, body(strings.Repeat(" ", 9<<10))},
		{503, func(*http.Request) { s.cut(c) }},
	} {
		req := chatRequest(t.Context(), base, false)
		tc.spoil(req)
		got := fetch(t, http.DefaultTransport, req)
		assert.Equal(t, tc.status, got.status, got.body)
		assert.Contains(t, got.body, `"error"`)
	}
}

func TestPreemptedStreamSaysSoAndFreesItsSlot(t *testing.T) {
	s := newSite(t, oneSlot)
	c := s.client(Options{})
	base := front(t, c, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, `data: {"choices":[{"delta":{"content":"Hello"}}]}`+"\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	response, err := http.DefaultClient.Do(chatRequest(t.Context(), base, true))
	require.NoError(t, err)
	defer response.Body.Close()
	stream := bufio.NewReader(response.Body)
	first, err := stream.ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, first, "Hello", "it was flushed")

	s.admit(c, &weirv1.AdmitRequest{Tenant: "voice"}).Settle(Settlement{})
	rest, err := io.ReadAll(stream)
	require.NoError(t, err)
	assert.Contains(t, string(rest), "preempted")
	require.Eventually(t, func() bool { return s.ledger().Output > 0 }, patience, 4*poll)
}

func TestCallerWhoHangsUpPaysForTheInput(t *testing.T) {
	s := newSite(t, chat(roomy))
	ctx, hangUp := context.WithCancel(t.Context())
	base := front(t, s.client(Options{}), http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		hangUp()
		<-r.Context().Done()
	}))
	_, err := http.DefaultClient.Do(chatRequest(ctx, base, false)) //nolint:bodyclose // There is no answer.
	require.ErrorIs(t, err, context.Canceled)
	require.Eventually(t, func() bool { return s.ledger().Input > 0 }, patience, 4*poll)
}

func TestTransportGetsEveryRequestThroughATightLimit(t *testing.T) {
	s := newSite(t, chat("{requests: {rate: 50/s, burst: 1}}"))
	base := front(t, s.client(Options{}), model.New(model.Config{}))
	transport := new(Transport)
	for range 10 {
		assert.Equal(t, http.StatusOK, fetch(t, transport, chatRequest(t.Context(), base, false)).status)
	}
}

func TestFallbackReachesTheAzureDeploymentThatIsCharged(t *testing.T) {
	s := newSite(t, `
pools:
  main: {limits: {requests: 1/h}, headroom: 100%, fallback: {pool: spare, model: small}}
  spare: {}
defaults: {pools: [main, spare]}
`+chat("{}"))
	base := front(t, s.client(Options{}), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.RequestURI)
	}))
	for _, deployment := range []string{"large", "small"} {
		req := chatRequest(t.Context(), base, false)
		req.URL.Path, req.URL.RawQuery = "/openai/deployments/large/chat/completions", "api-version=1"
		assert.Equal(t, "/openai/deployments/"+deployment+"/chat/completions?api-version=1", fetch(t, http.DefaultTransport, req).body)
	}
}
