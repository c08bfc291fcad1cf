package proxy

import (
	"bufio"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/pires/go-proxyproto"
)

const (
	// proxyHeaderTimeout is short, since a balancer sends the header as soon as it has connected.
	proxyHeaderTimeout = 5 * time.Second
	// proxyHeaderBuffer holds the longest header of version 1.
	proxyHeaderBuffer = 256
)

// expectsProxyHeader reports whether a peer must speak the PROXY protocol. No other peer may.
func (s *Server) expectsProxyHeader(peer netip.Addr) bool {
	p, plain := s.gate.Policy(), peer.Unmap().WithZone("")
	return p.Proxy.ProxyProtocol && slices.ContainsFunc(p.Proxies, func(balancers netip.Prefix) bool { return balancers.Contains(plain) })
}

// readProxyHeader reports whether the connection began with a valid header, in time. The addresses
// in it are dropped: a tenant is known by its key.
func (c *conn) readProxyHeader() bool {
	c.reader = bufio.NewReaderSize(c.stream, proxyHeaderBuffer)
	if c.awaitRequest(min(c.readTimeout(), proxyHeaderTimeout)) != nil {
		return false // A health check may connect, and say nothing.
	}
	if _, err := proxyproto.Read(c.reader); err != nil {
		c.server.failures.Do(func() {
			// The error may quote what was sent, so it stays out of the log.
			c.server.logger.Warn("a load balancer sent no valid PROXY header; make it send one, or remove `proxy.proxy_protocol`",
				"address", c.socket.RemoteAddr().String())
		})
		return false
	}
	c.stream = afterHeader{c.stream, c.reader}
	return true
}

// afterHeader is a TCP connection, with the bytes that were read along with its header.
type afterHeader struct {
	net.Conn
	rest *bufio.Reader
}

func (a afterHeader) Read(p []byte) (int, error) { return a.rest.Read(p) }

func (a afterHeader) CloseWrite() error { return a.Conn.(interface{ CloseWrite() error }).CloseWrite() }
