package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/gateway/proxy/proxytest"
)

// mirror is an upstream that answers with what it was sent.
func mirror(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, "%s %s|%s|%s|%s", r.Method, r.URL.Path, r.Header.Get("Authorization"), r.Header.Get("Content-Type"), body)
}

func (r *rig) requestTo(method, path, body string) *http.Request {
	request := r.request(r.t.Context(), []byte(body))
	request.Method, request.URL.Path = method, path
	return request
}

func TestUnmeteredPathIsAuthenticatedAndCountsAsOneRequest(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		r := p.start(t, config{Upstream: http.HandlerFunc(mirror), Unmetered: "/v1/audio/*, /health", Limits: "requests: 3/h"})
		const key = "|Bearer " + proxytest.PoolKey + "|"

		stranger := r.requestTo("GET", "/health", "")
		stranger.Header.Del("Authorization")
		r.do(stranger).problem(http.StatusUnauthorized)
		r.do(r.requestTo("GET", "/slots", "")).problem(http.StatusNotFound)
		r.do(r.requestTo("TRACE", "/health", "")).problem(http.StatusNotFound)

		upload := r.requestTo("POST", "/v1/audio/transcriptions", "not JSON")
		upload.Header.Set("Content-Type", "audio/wav")
		assert.Equal(t, "POST /v1/audio/transcriptions"+key+"audio/wav|not JSON", r.do(upload).text(http.StatusOK))
		assert.Equal(t, "GET /health"+key+"|", r.do(r.requestTo("GET", "/health", "")).text(http.StatusOK))
		assert.Equal(t, "DELETE /v1/audio/a"+key+"|", r.do(r.requestTo("DELETE", "/v1/audio/a", "")).text(http.StatusOK))
		r.do(r.requestTo("GET", "/health", "")).problem(http.StatusTooManyRequests)
		assert.Zero(t, r.Settled())
	})
}

func TestToolsThatTheServerRunsPassARateLimitButNoBudget(t *testing.T) {
	const body = `{"model":"large","input":"Hi","tools":[{"type":"web_search"}]}`
	r := h1.start(t, config{Upstream: http.HandlerFunc(mirror), Limits: "tokens: 10000/m"})
	r.do(r.requestTo("POST", "/v1/responses", body)).text(http.StatusOK)

	r = h1.start(t, config{Upstream: http.HandlerFunc(mirror), Models: "large: {input: 75, output: 150}", Limits: "cost: 100000/mo"})
	assert.Contains(t, r.do(r.requestTo("POST", "/v1/responses", body)).problem(http.StatusTooManyRequests), "tools that the server runs")
}
