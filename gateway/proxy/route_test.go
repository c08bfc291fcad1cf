package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/proxy/proxytest"
	"github.com/weir/weir/testenv/model"
)

// echo is an upstream that answers with its name and the body that it got.
type echo string

func (e echo) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = io.WriteString(w, string(e)+string(body))
}

// failing is an upstream that answers with a status; or, if that is zero, hangs up.
type failing int

func (f failing) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	if f == 0 {
		panic(http.ErrAbortHandler)
	}
	http.Error(w, "its own words", int(f))
}

// withSpare adds the pool "spare" after "main".
func withSpare(t *testing.T, c config, upstream http.Handler, keys string) config {
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	c.Pools = fmt.Sprintf("spare: {url: %q, %s}", server.URL, keys)
	c.Chat, c.Other = "pools: [main, spare]", "pools: [main]"
	return c
}

func TestRequestGoesToThePoolThatServesItsModel(t *testing.T) {
	t.Parallel()
	r := h1.start(t, withSpare(t, config{Upstream: echo("main"), Main: "models: [large]"}, echo("spare"), "models: [small]"))
	assert.Equal(t, `main{"model":"large"}`, r.post([]byte(`{"model":"large"}`)).text(http.StatusOK))
	assert.Equal(t, `spare{"model":"small"}`, r.post([]byte(`{"model":"small"}`)).text(http.StatusOK))

	unserved := r.post([]byte(`{"model":"huge"}`)).text(http.StatusNotFound)
	assert.Contains(t, unserved, `"code":"model_not_found"`)
	assert.Contains(t, unserved, "huge")

	list := "GET /v1/models HTTP/1.1\r\nHost: weir\r\nAuthorization: Bearer " + proxytest.ChatKey + "\r\n\r\n"
	assert.Equal(t, "main", r.dial().send(list).answer().text(http.StatusOK))
}

func TestPoolThatFailsBeforeItsFirstByteFallsBack(t *testing.T) {
	t.Parallel()
	closed := httptest.NewServer(nil)
	closed.Close()
	for name, c := range map[string]config{
		"no connection": {URL: closed.URL}, "no answer": {Upstream: failing(0)},
		"429": {Upstream: failing(429)}, "500": {Upstream: failing(500)},
	} {
		t.Run(name, func(t *testing.T) {
			c.Main, c.Limits = "fallback: {pool: spare, model: small}", "requests: 1/h, concurrency: 1"
			r := h1.start(t, withSpare(t, c, echo("spare"), ""))
			assert.Equal(t, `spare{"n":1,"model":"small"}`, r.post([]byte(`{"n":1,"model":"large"}`)).text(http.StatusOK))
			assert.Zero(t, r.Settled(), "the failed attempt is free")
		})
	}
}

func TestFullPoolFallsBack(t *testing.T) {
	t.Parallel()
	r := h1.start(t, withSpare(t, config{Main: oneSlot + ", fallback: {pool: spare, model: small}"}, model.New(model.Config{}), ""))
	r.occupy()
	assert.Contains(t, r.post(stream(20, 5)).text(http.StatusOK), `"model":"small"`)
	status, _ := r.Gate.Tenant("chat")
	last := status.Pools[len(status.Pools)-1]
	assert.Equal(t, "spare", last.Pool)
	assert.Equal(t, quota.Usage{Input: 20, Output: 5}, last.Settled)
}

func TestFailureReachesTheClientWhenNoFallbackApplies(t *testing.T) {
	t.Parallel()
	start := func(main, spare http.Handler, keys string) *rig {
		return h1.start(t, withSpare(t, config{Upstream: main, Main: "fallback: {pool: spare}"}, spare, keys))
	}
	assert.Contains(t, start(failing(400), echo("spare"), "").post(chat(1, 1)).text(400), "its own words")
	assert.Contains(t, start(failing(500), failing(503), "").post(chat(1, 1)).text(503), "its own words")
	assert.Contains(t, start(failing(500), echo("spare"), "models: [small]").post(chat(1, 1)).text(500), "its own words")
}
