package proxy_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/gateway/proxy/http1"
	"github.com/weir/weir/gateway/proxy/proxytest"
)

// BenchmarkProxy runs weir beside the standard library's proxy, which counts no tokens. The client
// and the upstream share the process, and do as little as they can.
func BenchmarkProxy(b *testing.B) {
	const completion = `{"choices":[{"message":{"content":"Hello."}}],"usage":{"prompt_tokens":500,"completion_tokens":2}}`
	plain := fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(completion), completion)
	events := "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n" +
		strings.Repeat(string(http1.AppendChunk(nil, []byte(tokenEvent))), 200) +
		string(http1.AppendChunk(nil, []byte(usageEvent(500, 200)+doneEvent))) + http1.LastChunk

	for _, load := range []struct {
		name         string
		body, answer []byte
	}{
		{"2KB", chat(500, 2), plain},
		{"200 events", stream(500, 200), []byte(events)},
		{"4MB", chat(1_000_000, 2), plain},
	} {
		request, upstream := []byte(whole(load.body)), canned(b, load.answer)
		b.Run(load.name+"/weir", func(b *testing.B) {
			drive(b, proxytest.Start(b, config{URL: upstream.String(), Limits: "requests: 1000000/s, tokens: 100000M/s"}).Address, request)
		})
		b.Run(load.name+"/ReverseProxy", func(b *testing.B) { drive(b, reverseProxy(b, upstream), request) })
	}
}

func drive(b *testing.B, address string, request []byte) {
	b.ReportAllocs()
	b.SetParallelism(16)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		conn, err := net.Dial("tcp", address)
		require.NoError(b, err)
		defer conn.Close()
		var head http1.Response
		for reader := bufio.NewReader(conn); pb.Next(); {
			_, _ = conn.Write(request)
			if err := head.Read(reader); err != nil || head.Status != http.StatusOK || !skip(reader, head.Length) {
				assert.Fail(b, "a request failed", "status %d, %v", head.Status, err)
				return
			}
		}
	})
}

func skip(reader *bufio.Reader, length int64) bool {
	body := http1.NewBody(reader, length)
	_, err := io.Copy(io.Discard, &body)
	return err == nil
}

// canned starts an upstream that gives one answer to every request.
func canned(b *testing.B, answer []byte) *url.URL {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				var head http1.Request
				for reader := bufio.NewReaderSize(conn, 64<<10); head.Read(reader) == nil && skip(reader, head.Length); {
					_, _ = conn.Write(answer)
				}
			}()
		}
	}()
	return &url.URL{Scheme: "http", Host: listener.Addr().String()}
}

// reverseProxy is httputil's at its best: buffers pooled, connections kept, and the body read
// first, without which it cuts streams.
func reverseProxy(b *testing.B, upstream *url.URL) string {
	transport := &http.Transport{MaxIdleConnsPerHost: 1024}
	b.Cleanup(transport.CloseIdleConnections)
	server := httptest.NewServer(&httputil.ReverseProxy{
		Transport:  transport,
		BufferPool: &copyBuffers{sync.Pool{New: func() any { return new([32 << 10]byte) }}},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			body := make([]byte, r.In.ContentLength)
			_, _ = io.ReadFull(r.In.Body, body)
			r.Out.Body = io.NopCloser(bytes.NewReader(body))
		},
	})
	b.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

type copyBuffers struct{ pool sync.Pool }

func (c *copyBuffers) Get() []byte  { return c.pool.Get().(*[32 << 10]byte)[:] }
func (c *copyBuffers) Put(b []byte) { c.pool.Put((*[32 << 10]byte)(b)) }
