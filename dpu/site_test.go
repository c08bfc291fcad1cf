package dpu

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/dpu/eswitch/cardtest"
	"github.com/weir/weir/testenv/certs"
	"github.com/weir/weir/testenv/netns"
	"github.com/weir/weir/testenv/rig/rigtest"
)

const (
	// The link has a wire of its own, as on a real card.
	wire, cardIP = "tmfifo0", "198.51.100.2"
	agentAddress = cardIP + ":7443"

	// A connection from noisyAddr is held. One from quietAddr is within its limits.
	tenants = `tenants:
  noisy: {sources: 192.0.2.10, limits: {tokens: 1/s}}
  quiet: {sources: 192.0.2.11, limits: {bytes: 10MB/s}}
`
	// capped may not connect twice in a row.
	capped = "  capped: {sources: 192.0.2.12, limits: {connections: 1/s}}\n"
)

var (
	noisyAddr, quietAddr, cappedAddr = netns.ClientIPv4[0], netns.ClientIPv4[1], netns.ClientIPv4[2]
	serverAddress                    = netip.AddrPortFrom(netns.ServerIPv4, rigtest.Port).String()
)

// site is a client, a card that runs `weir dpu`, and a host that runs `weir run` in front of an echo
// server. The host's XDP is on an idle interface, so whatever is dropped, the card dropped.
type site struct {
	*rigtest.Site
	t      *testing.T
	card   *netns.Namespace
	agent  *netns.Process
	flags  []string
	policy string // without its tenants
}

func newSite(t *testing.T, mode Mode) *site {
	s := &site{Site: rigtest.NewSite(t), t: t}
	s.Pair, s.card = cardtest.New(t)
	s.Weir.Host = s.Server
	require.NoError(t, netns.Connect(
		netns.End{Namespace: s.Server, Name: wire, Addresses: []netip.Prefix{netip.MustParsePrefix("198.51.100.1/24")}},
		netns.End{Namespace: s.card, Name: wire, Addresses: []netip.Prefix{netip.MustParsePrefix(cardIP + "/24")}},
	))
	authority := certs.New(t)
	host, card := authority.Issue(t), authority.Issue(t, cardIP)
	s.flags = []string{
		"--mode", string(mode), "--software", "--port", cardtest.Uplink + "=" + cardtest.Host, "--max-tenants", "8",
		"--listen", agentAddress, "--cert", card.CertFile, "--key", card.KeyFile, "--ca", authority.File,
	}
	s.policy = rigtest.Gateways + fmt.Sprintf("kernel: {interfaces: lo, ports: %d, max_tenants: 8, pin: %s/weir}\n", rigtest.Port, s.Weir.Pins.Path()) +
		fmt.Sprintf("dpu: {address: '%s', tls: {cert: %s, key: %s, ca: %s}}\n", agentAddress, host.CertFile, host.KeyFile, authority.File)
	s.serveEchoes()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the agent's log:\n%s", s.agentLog())
		}
	})
	return s
}

func (s *site) serveEchoes() {
	listener, err := s.Server.Listen("tcp", serverAddress)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn) // The client sees any failure.
			}()
		}
	}()
}

func (s *site) agentLogFile() string { return filepath.Join(s.Weir.Dir, "agent.log") }

func (s *site) agentLog() string {
	log, _ := os.ReadFile(s.agentLogFile()) // There is none before the first start.
	return string(log)
}

func (s *site) command(args ...string) *exec.Cmd {
	return exec.Command(s.Weir.Binary, append(append([]string{"dpu"}, args...), s.flags...)...)
}

// startAgent returns once the agent listens.
func (s *site) startAgent() {
	s.t.Helper()
	log, err := os.Create(s.agentLogFile())
	require.NoError(s.t, err)
	defer log.Close()
	cmd := s.command()
	cmd.Stderr = log
	s.agent, err = s.card.Start(cmd)
	require.NoError(s.t, err)
	s.t.Cleanup(s.agent.Kill)
	require.Eventually(s.t, func() bool { return strings.Contains(s.agentLog(), "msg=ready") }, 2*patience, 10*poll)
}

// onCard runs a subcommand of `weir dpu`.
func (s *site) onCard(args ...string) (output string, err error) {
	return s.runOnCard(s.command(args...))
}

func (s *site) runOnCard(cmd *exec.Cmd) (output string, err error) {
	var text strings.Builder
	cmd.Stdout, cmd.Stderr = &text, &text
	err = s.card.Do(cmd.Run)
	return text.String(), err
}

// setWire cuts or mends the link. The interfaces stay up, so nobody is told.
func (s *site) setWire(whole bool) {
	s.t.Helper()
	link, err := s.card.Netlink.LinkByName(wire)
	require.NoError(s.t, err)
	address, err := netlink.ParseAddr(cardIP + "/24")
	require.NoError(s.t, err)
	change := s.card.Netlink.AddrDel
	if whole {
		change = s.card.Netlink.AddrAdd
	}
	require.NoError(s.t, change(link, address))
}

// holdNoisy reports so much use that the hold lasts for hours.
func (s *site) holdNoisy() {
	s.t.Helper()
	response, err := s.Gateway().Report(s.t.Context(), &weirv1.ReportRequest{Tenant: "noisy", Usage: &weirv1.Usage{Output: 20_000}})
	require.NoError(s.t, err)
	require.Greater(s.t, response.HoldMs, time.Hour.Milliseconds())
}

// connects reports whether three SYNs in a row all get through.
func (s *site) connects(from netip.Addr) bool {
	for range 3 {
		if !s.knock(from) {
			return false
		}
	}
	return true
}

// knock sends one SYN. It asks the kernel whether that was answered, since a deadline of Go's would
// take a stalled test for a drop.
func (s *site) knock(from netip.Addr) bool {
	var fd int
	require.NoError(s.t, s.Client.Do(func() (err error) {
		fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		return err
	}))
	defer unix.Close(fd)
	require.NoError(s.t, unix.Bind(fd, &unix.SockaddrInet4{Addr: from.As4()}))
	require.ErrorIs(s.t, unix.Connect(fd, &unix.SockaddrInet4{Addr: netns.ServerIPv4.As4(), Port: rigtest.Port}), unix.EINPROGRESS)
	for range 20 {
		if _, err := unix.Getpeername(fd); err == nil {
			return true
		}
		time.Sleep(5 * time.Millisecond)
	}
	return false
}

// converges waits until the card passes, or drops, what comes from an address. That must take under 2 s.
func (s *site) converges(what string, from netip.Addr, passes bool) {
	s.t.Helper()
	start, took := time.Now(), time.Duration(0)
	s.Await(what, func() bool {
		took = time.Since(start)
		return s.connects(from) == passes
	})
	s.t.Logf("%s: %s", what, took.Round(time.Millisecond))
	assert.Less(s.t, took, 2*time.Second, what)
}

// keepTalking has the quiet tenant send until the test ends, and fails it if one segment is lost.
func (s *site) keepTalking() {
	conn, err := s.DialFrom(quietAddr)(s.t.Context(), "tcp", serverAddress)
	require.NoError(s.t, err)
	done := make(chan error, 1)
	go func() { done <- talk(s.t.Context(), conn) }()
	s.t.Cleanup(func() {
		defer conn.Close()
		assert.NoError(s.t, <-done)
		assert.Zero(s.t, lostSegments(s.t, conn), "the quiet tenant had to send again")
	})
}

func talk(ctx context.Context, conn net.Conn) error {
	for word := make([]byte, 1); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
			return err
		}
		if _, err := conn.Write(word); err != nil {
			return err
		}
		if _, err := conn.Read(word); err != nil {
			return err
		}
	}
	return nil
}

// lostSegments counts the segments that were sent again, less those that turned out to have arrived.
func lostSegments(t *testing.T, conn net.Conn) (lost uint32) {
	socket, err := conn.(*net.TCPConn).SyscallConn()
	require.NoError(t, err)
	require.NoError(t, socket.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		require.NoError(t, err)
		lost = info.Total_retrans - min(info.Dsack_dups, info.Total_retrans)
	}))
	return lost
}
