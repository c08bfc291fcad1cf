package client

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weir/weir/controlplane/api"
	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/daemon"
)

const (
	patience = 30 * time.Second
	poll     = 5 * time.Millisecond
)

var (
	chatKey, chatDigest = policy.NewKey()
	quiet               = slog.New(slog.DiscardHandler)
)

func chat(limits string) string {
	return "tenants: {chat: {keys: [" + chatDigest.String() + "], limits: " + limits + "}}"
}

// site is a real daemon, and a link to it that a test can break.
type site struct {
	t      *testing.T
	dir    string
	daemon *daemon.Daemon
	drain  func()
	stop   func()

	down, deaf atomic.Bool
	conn       atomic.Pointer[link]
}

// link loses what weir says while its site is deaf.
type link struct {
	net.Conn
	site *site
}

func (l *link) Read(p []byte) (int, error) {
	for {
		if n, err := l.Conn.Read(p); err != nil {
			return 0, err
		} else if !l.site.deaf.Load() {
			return n, nil
		}
	}
}

func newSite(t *testing.T, rules string) *site {
	t.Parallel()
	dir, err := os.MkdirTemp("", "weir") //nolint:usetesting // t.TempDir is too long for a socket.
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	text := "state: state\ngateways: {listen: 'unix:gateways.sock'}\n" + rules
	require.NoError(t, os.WriteFile(filepath.Join(dir, "weir.yaml"), []byte(text), 0o600))
	s := &site{t: t, dir: dir}
	s.start()
	return s
}

func (s *site) start() {
	d, err := daemon.Open(filepath.Join(s.dir, "weir.yaml"), quiet)
	require.NoError(s.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- d.Run(ctx) }()
	s.daemon, s.drain, s.stop = d, cancel, sync.OnceFunc(func() {
		cancel()
		d.Abort()
		assert.NoError(s.t, <-done)
	})
	s.t.Cleanup(s.stop)
}

func (s *site) client(options Options) *Client {
	if options.Logger = quiet; options.Timeout == 0 {
		options.Timeout = patience
	}
	options.Dial = append(options.Dial, grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
		if s.down.Load() {
			return nil, net.ErrClosed
		}
		conn, err := net.Dial("unix", filepath.Join(s.dir, "gateways.sock"))
		if err != nil {
			return nil, err
		}
		l := &link{conn, s}
		s.conn.Store(l)
		return l, nil
	}))
	c := start("passthrough:weir", options, 20*time.Millisecond)
	s.t.Cleanup(func() { _ = c.Close(s.t.Context()) })
	<-c.tried
	return c
}

// cut breaks the link until mend, and waits for the client to notice.
func (s *site) cut(c *Client) {
	s.down.Store(true)
	s.conn.Load().Close()
	s.awaitAway(c)
}

func (s *site) mend() {
	s.deaf.Store(false)
	s.down.Store(false)
}

func (s *site) awaitAway(c *Client) {
	require.Eventually(s.t, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.session == nil
	}, patience, poll)
}

func (s *site) admit(c *Client, req *weirv1.AdmitRequest) *Admission {
	s.t.Helper()
	a, err := c.Admit(s.t.Context(), req)
	require.NoError(s.t, err)
	require.True(s.t, a.GetAdmitted())
	return a
}

func ask() *weirv1.AdmitRequest {
	return &weirv1.AdmitRequest{Key: chatKey, Model: "large", Input: 100, MaxOutput: 50}
}

func used(input, output quota.Tokens) Settlement {
	return Settlement{Usage: Usage{Input: input, Output: output}}
}

func (s *site) admin() weirv1.AdminClient {
	conn, err := grpc.NewClient("unix://"+s.daemon.Addr(daemon.Admin).String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	return weirv1.NewAdminClient(conn)
}

// ledger sums every charge of every run.
func (s *site) ledger() (sum Usage) {
	today := quota.DayOf(time.Now())
	rows, err := api.RemoteLedger{Admin: s.admin()}.Usage(s.t.Context(), ledger.Query{From: today - 2, To: today + 2})
	require.NoError(s.t, err)
	for _, row := range rows {
		sum.Input += row.Usage.Input
		sum.CacheRead += row.Usage.CacheRead
		sum.Output += row.Usage.Output
	}
	return sum
}

func (s *site) charged(c *Client) Usage {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	require.NoError(s.t, c.Flush(ctx))
	return s.ledger()
}

func (s *site) awaitPool(want func(*weirv1.PoolStatus) bool) {
	admin := s.admin()
	require.Eventually(s.t, func() bool {
		status, err := admin.Status(s.t.Context(), &weirv1.StatusRequest{})
		return err == nil && want(status.GetPools()[0])
	}, patience, poll)
}
