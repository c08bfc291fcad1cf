// Package load sends HTTP requests through ordinary sockets, bounded in count and time, and
// measures the answers and the server's CPU.
package load

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"time"
)

// Target says where a client sends its requests, and how.
type Target struct {
	URL string
	Key string // Sent as a bearer token, if set.
	// Dial opens connections, for example from a namespace. The default is this process's own.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	TLS  *tls.Config
	// HTTP2 speaks HTTP/2 alone, with a receive window of Window bytes if that is set.
	HTTP2  bool
	Window int
	// NewConnections opens a connection for each request.
	NewConnections bool
	Header         http.Header
}

// Client sends requests to one target. It never retries, and ignores Retry-After.
type Client struct {
	target    Target
	transport *http.Transport
}

// NewClient returns a client with connections of its own.
func NewClient(target Target) *Client {
	var protocols http.Protocols
	protocols.SetHTTP1(!target.HTTP2)
	protocols.SetHTTP2(target.HTTP2)
	protocols.SetUnencryptedHTTP2(target.HTTP2)
	if target.Dial == nil {
		target.Dial = new(net.Dialer).DialContext
	}
	return &Client{target: target, transport: &http.Transport{
		DialContext:         target.dial,
		TLSClientConfig:     target.TLS.Clone(),
		Protocols:           &protocols,
		HTTP2:               &http.HTTP2Config{MaxReceiveBufferPerStream: target.Window},
		DisableKeepAlives:   target.NewConnections,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 4096,
		WriteBufferSize:     32 << 10,
	}}
}

// dial opens a connection that is reset when closed. Otherwise the kernel would go on sending what
// a limiter had dropped after the run is over.
func (t Target) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := t.Dial(ctx, network, address)
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0) // It fails only on a socket that has closed already.
	}
	return conn, err
}

// WithKey returns a client that sends another key over the same connections, as a load balancer does.
func (c *Client) WithKey(key string) *Client {
	other := *c
	other.target.Key = key
	return &other
}

// Close closes the connections that carry no request.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Open sends a POST, or a GET if body is nil, and returns when the answer's header has come.
func (c *Client) Open(ctx context.Context, body []byte) (*http.Response, error) {
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, c.target.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.target.Header != nil {
		request.Header = c.target.Header.Clone()
	}
	request.Header.Set("Content-Type", "application/json")
	if c.target.Key != "" {
		request.Header.Set("Authorization", "Bearer "+c.target.Key)
	}
	return c.transport.RoundTrip(request)
}

// Send is Open, and then reads the answer to its end.
func (c *Client) Send(ctx context.Context, body []byte) Outcome {
	outcome := Outcome{Sent: time.Now()}
	response, err := c.Open(ctx, body)
	if err == nil {
		outcome.Status = response.StatusCode
		_, err = io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
	outcome.Latency = time.Since(outcome.Sent)
	if err != nil && ctx.Err() != nil {
		err = ErrUnanswered
	}
	outcome.Err = err
	return outcome
}
