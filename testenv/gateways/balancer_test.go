package gateways

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/daemon"
	"github.com/weir/weir/testenv/certs"
	"github.com/weir/weir/testenv/model"
)

const (
	balancer, outsider = "127.0.0.2", "127.0.0.3"
	listModels         = "GET /v1/models HTTP/1.1\r\nHost: weir\r\nConnection: close\r\n\r\n"
)

func balanced(t *testing.T, more string) *site {
	return start(t, "proxy: {listen: 127.0.0.1:0, proxy_protocol: true, "+more+"}\nproxies: "+balancer, limited)
}

// connect reaches weir's proxy from an address, and sends text.
func (s *site) connect(from, text string) net.Conn {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	conn, err := dialer.Dial("tcp", s.Addr(daemon.Proxy).String())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, text)
	require.NoError(s.t, err)
	return conn
}

func proxyHeader(t *testing.T, version byte) string {
	client, server := &net.TCPAddr{IP: net.IP{10, 1, 0, 5}, Port: 41000}, &net.TCPAddr{IP: net.IP{10, 0, 0, 1}, Port: 443}
	header, err := proxyproto.HeaderProxyFromAddrs(version, client, server).Format()
	require.NoError(t, err)
	return string(header)
}

func TestProxyHeaderIsTakenFromBalancersAndFromNobodyElse(t *testing.T) {
	t.Parallel()
	s := balanced(t, "")
	answer := func(from, text string) string {
		got, _ := io.ReadAll(s.connect(from, text)) // A reset is no answer too.
		return string(got)
	}
	for _, header := range []string{proxyHeader(t, 1), proxyHeader(t, 2), "PROXY UNKNOWN\r\n"} {
		assert.Contains(t, answer(balancer, header+listModels), "HTTP/1.1 401 ")
		assert.NotContains(t, answer(outsider, header+listModels), "HTTP/1.1 401 ")
	}
	assert.Contains(t, answer(outsider, listModels), "HTTP/1.1 401 ")
	for _, header := range []string{"", "PROXY TCP4 nowhere\r\n", "PROXY " + strings.Repeat("1", 300)} {
		assert.Empty(t, answer(balancer, header+listModels))
	}
}

func TestBalancerThatStallsInItsHeaderIsClosed(t *testing.T) {
	t.Parallel()
	s := balanced(t, "read_timeout: 100ms")
	for _, sent := range []string{"", proxyHeader(t, 2)[:20]} {
		_, err := s.connect(balancer, sent).Read(make([]byte, 1))
		assert.True(t, errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET), "%v", err)
	}
}

func TestProxyHeaderComesBeforeTLS(t *testing.T) {
	t.Parallel()
	authority := certs.New(t)
	own := authority.Issue(t)
	s := balanced(t, fmt.Sprintf("tls: {cert: %q, key: %q}", own.CertFile, own.KeyFile))
	for _, h2 := range []bool{false, true} {
		conn := s.connect(balancer, proxyHeader(t, 2))
		client := &http.Client{Transport: &http.Transport{
			TLSClientConfig: authority.Client(), ForceAttemptHTTP2: h2,
			DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		}}
		assert.Equal(t, http.StatusOK, send(t, client, "POST https://127.0.0.1"+model.ChatPath, hello, keyOf("free")).status)
	}
}
