package proxy_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/weir/weir/gateway/proxy/proxytest"
	"github.com/weir/weir/testenv/certs"
	"github.com/weir/weir/testenv/model"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type config = proxytest.Config

// protocol is one way for a client to reach the proxy.
type protocol struct {
	name    string
	h2, tls bool
}

var (
	h1        = protocol{name: "HTTP1"}
	h2        = protocol{name: "HTTP2", h2: true, tls: true}
	protocols = []protocol{h1, h2, {name: "HTTP1 over TLS", tls: true}, {name: "HTTP2 in cleartext", h2: true}}
)

// overBoth runs a test over HTTP/1.1, and over HTTP/2.
func overBoth(t *testing.T, test func(*testing.T, protocol)) { over(t, protocols[:2], test) }

func over(t *testing.T, list []protocol, test func(*testing.T, protocol)) {
	t.Parallel()
	for _, p := range list {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// rig is a proxy, and a client of it.
type rig struct {
	*proxytest.Rig
	t      *testing.T
	client *http.Client
	base   string
}

// start runs a proxy, by default in front of the stand-in model.
func (p protocol) start(t *testing.T, c config) *rig {
	t.Helper()
	if c.Upstream == nil {
		c.Upstream = model.New(model.Config{})
	}
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(!p.h2)
	transport.Protocols.SetHTTP2(p.h2 && p.tls)
	transport.Protocols.SetUnencryptedHTTP2(p.h2 && !p.tls)
	t.Cleanup(transport.CloseIdleConnections)
	scheme := "http://"
	if p.tls {
		c.TLS = certs.New(t)
		scheme, transport.TLSClientConfig = "https://", c.TLS.Client()
	}
	started := proxytest.Start(t, c)
	return &rig{Rig: started, t: t, client: &http.Client{Transport: transport}, base: scheme + started.Address}
}

// request is a chat request with the key of the tenant "chat".
func (r *rig) request(ctx context.Context, body []byte) *http.Request {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.base+model.ChatPath, bytes.NewReader(body))
	require.NoError(r.t, err)
	request.Header.Set("Authorization", "Bearer "+proxytest.ChatKey)
	return request
}

// answer is a response whose body is closed when the test ends.
type answer struct {
	*http.Response
	*bufio.Reader
	t *testing.T
}

func (r *rig) do(request *http.Request) answer {
	r.t.Helper()
	response, err := r.client.Do(request) //nolint:bodyclose // adopt sees to it.
	require.NoError(r.t, err)
	return r.adopt(response)
}

func (r *rig) adopt(response *http.Response) answer {
	r.t.Cleanup(func() { _ = response.Body.Close() })
	return answer{response, bufio.NewReader(response.Body), r.t}
}

func (r *rig) post(body []byte) answer {
	r.t.Helper()
	return r.do(r.request(r.t.Context(), body))
}

// text returns the rest of the body, which must be whole.
func (a answer) text(status int) string {
	a.t.Helper()
	text, err := io.ReadAll(a.Reader)
	require.NoError(a.t, err)
	require.Equal(a.t, status, a.StatusCode, "%.300s", text)
	return string(text)
}

// problem returns the message of an error in the OpenAI dialect.
func (a answer) problem(status int) string {
	a.t.Helper()
	var body struct{ Error struct{ Message string } }
	require.NoError(a.t, json.Unmarshal([]byte(a.text(status)), &body))
	assert.Equal(a.t, "application/json", a.Header.Get("Content-Type"))
	require.NotEmpty(a.t, body.Error.Message)
	return body.Error.Message
}

// events reads so many events of a stream.
func (a answer) events(n int) {
	a.t.Helper()
	for n > 0 {
		line, err := a.ReadString('\n')
		require.NoError(a.t, err)
		if line == "\n" {
			n--
		}
	}
}

func chat(input, output int64) []byte {
	return model.Request{Tokens: model.Tokens{Input: input, Output: output}}.Body()
}

func stream(input, output int64) []byte {
	return model.Request{Tokens: model.Tokens{Input: input, Output: output}, Stream: true}.Body()
}

const (
	tokenEvent = `data: {"choices":[{"index":0,"delta":{"content":" the"}}]}` + "\n\n"
	doneEvent  = "data: [DONE]\n\n"
)

func usageEvent(input, output int) string {
	return fmt.Sprintf(`data: {"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`+"\n\n", input, output)
}

// script is an upstream that streams what the test gives it, and ends when the test closes it.
type script chan string

func (s script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "text/event-stream")
	for http.NewResponseController(w).Flush() == nil {
		select {
		case text, more := <-s:
			if !more {
				return
			}
			_, _ = io.WriteString(w, text)
		case <-r.Context().Done():
			return
		}
	}
}

// silent is an upstream that never answers. It signals each arrival, and then its cancellation.
type silent chan struct{}

func (s silent) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	s <- struct{}{}
	<-r.Context().Done()
	s <- struct{}{}
}

// wire is a client that writes HTTP/1.1 by hand.
type wire struct {
	net.Conn
	reader *bufio.Reader
	t      *testing.T
}

func (r *rig) dial() wire {
	r.t.Helper()
	conn, err := net.Dial("tcp", r.Address)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(r.t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	return wire{conn, bufio.NewReader(conn), r.t}
}

// head is that of a chat request by "chat", with further header lines.
func head(lines ...string) string {
	return "POST " + model.ChatPath + " HTTP/1.1\r\nHost: weir\r\nAuthorization: Bearer " + proxytest.ChatKey + "\r\n" +
		strings.Join(lines, "\r\n") + "\r\n\r\n"
}

func whole(body []byte, lines ...string) string {
	return head(append(lines, fmt.Sprint("Content-Length: ", len(body)))...) + string(body)
}

func (w wire) send(text string) wire {
	w.t.Helper()
	_, err := io.WriteString(w, text)
	require.NoError(w.t, err)
	return w
}

func (w wire) answer() answer {
	w.t.Helper()
	response, err := http.ReadResponse(w.reader, nil) //nolint:bodyclose // It ends with the connection.
	require.NoError(w.t, err)
	return answer{response, bufio.NewReader(response.Body), w.t}
}

func (w wire) assertClosed() {
	w.t.Helper()
	_, err := w.reader.ReadByte()
	assert.ErrorIs(w.t, err, io.EOF)
}
