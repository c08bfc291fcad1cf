package client

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/controlplane/api/weirv1"
)

const roomy = "{requests: 1M/s}"

var oneSlot = `pools: {main: {url: "http://127.0.0.1:1", limits: {concurrency: 1}, preempt: true}}
tenants:
  chat: {keys: [` + chatDigest.String() + `], priority: batch, max_wait: 1m}
  voice: {priority: realtime, max_wait: 1m, weight: 9}
`

func TestPromiseNoOversellToConcurrentCallers(t *testing.T) {
	s := newSite(t, chat("{requests: {rate: 1/h, burst: 600}}"))
	c := s.client(Options{})
	var callers sync.WaitGroup
	for range 1000 {
		callers.Go(func() {
			if a, err := c.Admit(t.Context(), ask()); assert.NoError(t, err) {
				a.Settle(used(3, 1))
				a.Settle(used(1000, 1000))
			}
		})
	}
	callers.Wait()
	assert.Equal(t, Usage{Input: 1800, Output: 600}, s.charged(c))
}

func TestBadCallHarmsNoOther(t *testing.T) {
	s := newSite(t, chat(roomy))
	c := s.client(Options{FailOpen: true})
	for key, want := range map[string]codes.Code{"wrong": codes.Unauthenticated, strings.Repeat("k", 3<<20): codes.InvalidArgument} {
		_, err := c.Admit(t.Context(), &weirv1.AdmitRequest{Key: key})
		assert.Equal(t, want, status.Code(err))
	}
	require.NoError(t, c.Report(&weirv1.ReportRequest{Key: chatKey, Usage: &weirv1.Usage{Input: -1}}))
	assert.False(t, s.admit(c, ask()).Unchecked)
	assert.EqualValues(t, 1, c.Lost())
}

func TestFailsClosedUntilWeirIsBack(t *testing.T) {
	s := newSite(t, chat(roomy))
	s.stop()
	c := s.client(Options{})
	_, err := c.Admit(t.Context(), ask())
	require.ErrorIs(t, err, ErrAway)
	s.start()
	require.Eventually(t, func() bool {
		a, err := c.Admit(t.Context(), ask())
		return err == nil && a.GetAdmitted()
	}, patience, poll)
}

func TestFailsOpenAndPaysLaterUpToItsBound(t *testing.T) {
	s := newSite(t, chat(roomy))
	s.stop()
	c := s.client(Options{FailOpen: true, MaxOwed: 3})
	for range 5 {
		a := s.admit(c, ask())
		assert.True(t, a.Unchecked)
		a.Settle(used(10, 1))
	}
	s.start()
	assert.Equal(t, Usage{Input: 30, Output: 3}, s.charged(c))
	assert.EqualValues(t, 2, c.Lost())
}

func TestSilentWeirCountsAsAway(t *testing.T) {
	s := newSite(t, chat(roomy))
	c := s.client(Options{Timeout: 200 * time.Millisecond})
	s.deaf.Store(true)
	_, err := c.Admit(t.Context(), ask())
	assert.ErrorIs(t, err, ErrAway)
}

func TestChargeWhoseAnswerWasLostCountsOnce(t *testing.T) {
	for name, restart := range map[string]bool{"same run": false, "restarted": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, chat(roomy))
			c := s.client(Options{})
			a := s.admit(c, ask())
			s.deaf.Store(true)
			a.Settle(used(70, 7))
			require.NoError(t, c.Report(&weirv1.ReportRequest{Tenant: "chat", Usage: &weirv1.Usage{Input: 5}}))
			want := Usage{Input: 75, Output: 7}
			require.Eventually(t, func() bool { return s.ledger() == want }, patience, 10*poll)
			s.cut(c)
			if restart {
				s.stop()
				s.start()
			}
			s.mend()
			assert.Equal(t, want, s.charged(c))
		})
	}
}

func TestCleanRestartChargesOnlyWhatOutgrewTheReservation(t *testing.T) {
	s := newSite(t, chat(roomy))
	c := s.client(Options{})
	a := s.admit(c, ask())
	a.Progress(Usage{Input: 100, Output: 60})
	s.admit(c, ask()).Settle(Settlement{})
	s.charged(c)
	s.drain()
	require.Eventually(t, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.run.drained
	}, patience, poll)
	_, err := c.Admit(t.Context(), ask())
	require.ErrorIs(t, err, ErrAway)
	s.stop()
	s.awaitAway(c)
	a.Settle(used(120, 80))
	s.start()
	assert.Equal(t, Usage{Input: 120, Output: 80}, s.charged(c))
}

func TestReservationThatACrashForgotIsReported(t *testing.T) {
	s := newSite(t, chat(roomy))
	c := s.client(Options{})
	a := s.admit(c, ask())
	s.cut(c)
	s.stop()
	require.NoError(t, os.RemoveAll(filepath.Join(s.dir, "state"))) // A crash leaves no record of it.
	s.start()
	s.mend()
	a.Settle(used(70, 7))
	assert.Equal(t, Usage{Input: 70, Output: 7}, s.charged(c))
}

func TestOpenReservationsAreRenewed(t *testing.T) {
	s := newSite(t, chat(roomy))
	var renewals atomic.Int64
	c := s.client(Options{Dial: []grpc.DialOption{grpc.WithStatsHandler(renewalCounter{&renewals})}})
	s.admit(c, ask())
	require.Eventually(t, func() bool { return renewals.Load() >= 3 }, patience, poll)
}

// renewalCounter counts the renewals that weir accepts.
type renewalCounter struct{ *atomic.Int64 }

func (renewalCounter) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (renewalCounter) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (renewalCounter) HandleConn(context.Context, stats.ConnStats)                       {}

func (r renewalCounter) HandleRPC(_ context.Context, event stats.RPCStats) {
	if in, ok := event.(*stats.InPayload); ok {
		for _, result := range in.Payload.(*weirv1.StreamResponse).GetResults() {
			if result.GetRenew() != nil {
				r.Add(1)
			}
		}
	}
}

func TestCallerWhoLeavesTheQueueKeepsNoSlot(t *testing.T) {
	s := newSite(t, oneSlot)
	c := s.client(Options{})
	first := s.admit(c, ask())
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan error)
	go func() {
		_, err := c.Admit(ctx, ask())
		left <- err
	}()
	s.awaitPool(func(p *weirv1.PoolStatus) bool { return p.GetQueued() == 1 })
	leave()
	require.ErrorIs(t, <-left, context.Canceled)
	first.Settle(used(1, 1))
	s.awaitPool(func(p *weirv1.PoolStatus) bool { return p.GetQueued()+p.GetInFlight() == 0 })
	assert.Equal(t, Usage{Input: 1, Output: 1}, s.charged(c))
}
