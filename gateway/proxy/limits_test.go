package proxy_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/gateway/proxy"
	"github.com/weir/weir/gateway/proxy/proxytest"
)

func asOther(request string) string {
	return strings.Replace(request, proxytest.ChatKey, proxytest.OtherKey, 1)
}

func TestMemoryFollowsTheBytesReceived(t *testing.T) {
	t.Parallel()
	r := h1.start(t, config{})
	w := r.dial().send(head("Content-Length: 30000000") + strings.Repeat(" ", 100_000))
	proxytest.Await(t, func() bool { return r.Server.BodyMemory() > 100_000 })
	assert.Less(t, r.Server.BodyMemory(), int64(400_000))
	require.NoError(t, w.Close())
	proxytest.Await(t, func() bool { return r.Server.BodyMemory() == 0 })
}

func TestOpenStreamDoesNotKeepItsPrompt(t *testing.T) {
	t.Parallel()
	upstream := make(script)
	r := h1.start(t, config{Upstream: upstream})
	got := r.post(stream(100_000, 1))
	proxytest.Await(t, func() bool {
		upstream <- tokenEvent
		got.events(1)
		return r.Server.BodyMemory() == 0
	})
}

func TestOneTenantCannotTakeAllBodyMemory(t *testing.T) {
	t.Parallel()
	r := h1.start(t, config{Proxy: "max_body: 10KB", Tune: func(s *proxy.Server) { s.SetMemory(160_000) }})
	for range 8 {
		r.dial().send(head("Content-Length: 10000"))
	}
	proxytest.Await(t, func() bool { return r.Server.BodyMemory() == 80_000 })
	assert.Contains(t, r.post(chat(1, 1)).problem(http.StatusTooManyRequests), "large requests")
	r.dial().send(asOther(whole(chat(2000, 1)))).answer().text(http.StatusOK)
}

func TestOneTenantCannotTakeAllConnections(t *testing.T) {
	t.Parallel()
	r := h1.start(t, config{Tune: func(s *proxy.Server) { s.SetSockets(20) }})
	kept := 0
	for ; r.dial().send(whole(chat(1, 1))).answer().StatusCode == http.StatusOK; kept++ {
		require.Less(t, kept, 10)
	}
	assert.Greater(t, kept, 4)
	r.dial().send(asOther(whole(chat(1, 1)))).answer().text(http.StatusOK)
}

func TestConnectionsWithNoKeyCrowdOutOnlyEachOther(t *testing.T) {
	t.Parallel()
	r := h1.start(t, config{Tune: func(s *proxy.Server) { s.SetStrangers(3) }})
	known := r.dial()
	known.send(whole(chat(1, 1))).answer().text(http.StatusOK)
	oldest := r.dial()
	for range 3 {
		r.dial()
	}
	oldest.assertClosed()
	known.send(whole(chat(1, 1))).answer().text(http.StatusOK)
	r.post(chat(1, 1)).text(http.StatusOK)
}

func TestAnswersThatStrangersLeaveUnreadAreBounded(t *testing.T) {
	t.Parallel()
	r := h2.start(t, config{Tune: func(s *proxy.Server) { s.SetStrangers(3) }})
	r.client.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1}
	keyless := func() *http.Request {
		request := r.request(t.Context(), nil)
		request.Header = http.Header{}
		return request
	}
	for range 3 {
		assert.Equal(t, http.StatusUnauthorized, r.do(keyless()).StatusCode)
	}
	_, err := r.client.Do(keyless()) //nolint:bodyclose // There is none.
	assert.Error(t, err)
	r.post(chat(1, 1)).text(http.StatusOK)
}
