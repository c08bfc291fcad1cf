package conformance

import (
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weir/weir/dataplane"
)

// A bucket that is empty at two moments, and never full between them, has passed its rate for that
// time. This holds however slow the machine, as long as it can send faster than the rate.
func ratesAreWithinTwoPercent(s *scene) {
	const (
		rate, burst = 40, 240 // packets
		refill      = 2500 * time.Millisecond
		payload     = 1000
	)
	size := int64(payload + 20 + 32) // with the headers of IP, and of TCP with timestamps
	if s.noisy.Is6() {
		size += 20
	}
	// A connection is spent by its first drop, and a new one would take from the other bucket.
	first, second := s.dial(s.noisy, protectedPort), s.dial(s.noisy, protectedPort)
	s.limit(dataplane.Rates{Connections: perSecond(rate, burst), Bytes: perSecond(rate*size, burst*size)})

	_, synsFrom := s.drain(s.knock)
	_, bytesFrom := s.drain(first.pushes(payload))
	time.Sleep(refill)
	syns, synsUntil := s.drain(s.knock)
	segments, bytesUntil := s.drain(second.pushes(payload))

	check := func(name string, passed int, from, until moment) {
		// Up to one packet's worth is left in a bucket that refuses a packet.
		assert.GreaterOrEqual(s.t, float64(passed+1), 0.98*rate*until.earliest.Sub(from.latest).Seconds(), name)
		assert.LessOrEqual(s.t, float64(passed-1), 1.02*rate*until.latest.Sub(from.earliest).Seconds(), name)
	}
	check("connections", syns, synsFrom, synsUntil)
	check("bytes", segments, bytesFrom, bytesUntil)
}

// moment brackets the time at which a packet met the plane.
type moment struct {
	earliest, latest time.Time
}

// offer sends one packet as the noisy tenant. answered waits a glance for the server's reply, and
// abandon keeps the packet from being sent again.
type offer func() (answered func() bool, abandon func())

// drain sends packets, one at a time, until the plane drops one.
func (s *scene) drain(send offer) (passed int, dropped moment) {
	s.t.Helper()
	drops := func() uint64 { counts := s.counts(noisy); return counts.Dropped().Packets }
	before, deadline := drops(), time.Now().Add(patience)
	for ; ; passed++ {
		dropped.earliest = time.Now()
		answered, abandon := send()
		dropped.latest = time.Now()
		for !answered() {
			if drops() > before {
				abandon()
				return passed, dropped
			}
			require.True(s.t, time.Now().Before(deadline), "a packet was neither answered nor counted as dropped")
		}
		require.True(s.t, time.Now().Before(deadline), "no drop in %d packets", passed)
	}
}

// knock offers a SYN. It makes the socket itself, since a Dialer does not say when the SYN has left.
func (s *scene) knock() (answered func() bool, abandon func()) {
	domain := unix.AF_INET
	if s.noisy.Is6() {
		domain = unix.AF_INET6
	}
	var socket int
	require.NoError(s.t, s.hosts.Client.Do(func() (err error) {
		socket, err = unix.Socket(domain, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		return err
	}))
	require.NoError(s.t, unix.Bind(socket, socketAddress(s.noisy, 0)))
	require.ErrorIs(s.t, unix.Connect(socket, socketAddress(s.server, closedPort)), unix.EINPROGRESS)
	abandon = func() { unix.Close(socket) }
	return func() bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLOUT}}, int(glance.Milliseconds()))
		if ready > 0 {
			abandon()
		}
		return ready > 0
	}, abandon
}

func socketAddress(addr netip.Addr, port int) unix.Sockaddr {
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4(), Port: port}
	}
	return &unix.SockaddrInet6{Addr: addr.As16(), Port: port}
}

// pushes offers one segment at a time.
func (c *connection) pushes(size int) offer {
	segment := make([]byte, size)
	answered := func() bool {
		require.NoError(c.t, c.client.SetReadDeadline(time.Now().Add(glance)))
		_, err := io.ReadFull(c.client, segment)
		return err == nil
	}
	abandon := func() {
		require.NoError(c.t, c.client.(*net.TCPConn).SetLinger(0))
		c.client.Close()
	}
	return func() (func() bool, func()) {
		_, err := c.client.Write(segment)
		require.NoError(c.t, err)
		return answered, abandon
	}
}
