package proxy_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/proxy"
	"github.com/weir/weir/testenv/certs"
	"github.com/weir/weir/testenv/model"
)

func TestEachEventIsPassedOnBeforeTheNextComes(t *testing.T) {
	over(t, protocols, func(t *testing.T, p protocol) {
		upstream := make(script)
		got := p.start(t, config{Upstream: upstream}).post(stream(1, 0))
		for range 20 {
			upstream <- tokenEvent
			got.events(1)
		}
	})
}

func TestStreamThatStartsBeforeTheRequestIsReadArrivesWhole(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		// Each way carries more than the sockets hold, so a proxy that only writes would deadlock.
		early := strings.Repeat(": "+strings.Repeat("x", 4000)+"\n\n", 2500)
		r := p.start(t, config{Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			assert.NoError(t, http.NewResponseController(w).EnableFullDuplex())
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, early)
			read, err := io.Copy(io.Discard, r.Body)
			assert.NoError(t, err)
			assert.Equal(t, r.ContentLength, read)
			_, _ = io.WriteString(w, usageEvent(5, 1)+doneEvent)
		})})
		assert.Len(t, r.post(stream(2_500_000, 1)).text(http.StatusOK), len(early+doneEvent))
		assert.Equal(t, quota.Usage{Input: 5, Output: 1}, r.Settled())
	})
}

func TestUpstreamThatRefusesALargeBodyUnreadIsHeard(t *testing.T) {
	t.Parallel()
	r := h1.start(t, config{Upstream: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "too long", http.StatusRequestEntityTooLarge)
	})})
	assert.Equal(t, "too long\n", r.post(chat(2_500_000, 1)).text(http.StatusRequestEntityTooLarge))
	assert.Zero(t, r.Settled())
}

// verbatim is an upstream that writes these bytes, and closes.
func verbatim(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, text)
			_ = conn.Close()
		}
	}
}

func TestCutAnswerLooksCutToTheClient(t *testing.T) {
	over(t, protocols, func(t *testing.T, p protocol) {
		const start = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
		for _, cut := range []string{
			start + "Transfer-Encoding: chunked\r\n\r\n3\r\n:\n\n\r\n",
			start + "Transfer-Encoding: chunked\r\n\r\n3\r\n:\n\n\r\nnonsense\r\n",
			start + "Content-Length: 900\r\n\r\n" + tokenEvent,
			start + "\r\n" + tokenEvent,
			"HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n{",
		} {
			r := p.start(t, config{Upstream: verbatim(cut)})
			_, err := io.ReadAll(r.post(stream(100, 5)).Reader)
			assert.Error(t, err, cut)
			assert.Positive(t, r.Settled().Input)
		}
	})
}

func TestUnreadableAnswerIsA502(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		"",
		"SSH-2.0-OpenSSH\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Le",
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\n{}",
		"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 2\r\n\r\n..",
		"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 40_000) + "\r\n\r\n",
		strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", 20),
	} {
		r := h1.start(t, config{Upstream: verbatim(text)})
		r.post(chat(1, 1)).problem(http.StatusBadGateway)
		assert.Zero(t, r.Traffic("chat").InFlight)
	}
}

func TestAnswerMayFollowAnInterimOneAndEndWithItsConnection(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		const body = `{"usage":{"prompt_tokens":4,"completion_tokens":1}}`
		r := p.start(t, config{Upstream: verbatim("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.0 200 OK\r\n\r\n" + body)})
		assert.JSONEq(t, body, r.post(chat(1, 1)).text(http.StatusOK))
		assert.Equal(t, quota.Usage{Input: 4, Output: 1}, r.Settled())
	})
}

func TestSilentUpstreamLosesItsSlot(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		impatient := func(s *proxy.Server) { s.SetSilence(300 * time.Millisecond) }
		r := p.start(t, config{Upstream: make(silent, 2), Tune: impatient})
		r.post(chat(100, 1)).problem(http.StatusGatewayTimeout)
		assert.Positive(t, r.Settled().Input)
	})
}

func TestClientThatStopsReadingLosesItsSlot(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		r := p.start(t, config{Tune: func(s *proxy.Server) { s.SetStall(500 * time.Millisecond) }, Upstream: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<16))
			}
		})})
		got := r.post(chat(100, 1))
		assert.Positive(t, r.Settled().Input)
		_, err := io.Copy(io.Discard, got.Reader)
		assert.Error(t, err)
	})
}

func TestStreamMayPauseForLongerThanTheClientsTimeouts(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		upstream := make(script)
		r := p.start(t, config{Upstream: upstream, Proxy: "read_timeout: 1s", Tune: func(s *proxy.Server) { s.SetStall(time.Second) }})
		got := r.post(stream(1, 1))
		time.Sleep(1200 * time.Millisecond)
		upstream <- doneEvent
		close(upstream)
		assert.Equal(t, doneEvent, got.text(http.StatusOK))
	})
}

func TestHTTPSUpstreamMustBeTrusted(t *testing.T) {
	t.Parallel()
	authority := certs.New(t)
	upstream := httptest.NewUnstartedServer(model.New(model.Config{}))
	upstream.TLS = &tls.Config{Certificates: []tls.Certificate{authority.Issue(t).Certificate}}
	upstream.StartTLS()
	t.Cleanup(upstream.Close)

	r := h1.start(t, config{URL: upstream.URL, Tune: func(s *proxy.Server) { s.Trust(authority.Pool) }})
	for _, body := range [][]byte{chat(10, 1), stream(100_000, 1), chat(10, 1)} {
		r.post(body).text(http.StatusOK)
	}
	upstream.CloseClientConnections()
	r.post(chat(10, 1)).text(http.StatusOK)
	require.Equal(t, quota.Usage{Input: 100_030, Output: 4}, r.Settled())

	h1.start(t, config{URL: upstream.URL}).post(chat(10, 1)).problem(http.StatusBadGateway)
}
