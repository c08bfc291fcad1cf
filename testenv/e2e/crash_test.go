package e2e

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/load"
	"github.com/weir/weir/testenv/netns"
)

const threeConnections = `tenants: {limited: {sources: [192.0.2.10], limits: {connections: 3/h}}}`

// useUpConnections spends the tenant's three connections, and goes on knocking until stop is called.
// Any gap in enforcement, and any refill of the bucket, lets a knock in.
func (s site) useUpConnections() (stop func() load.Result) {
	s.t.Helper()
	target := s.Target("", addressA)
	target.NewConnections = true
	client := s.NewClient(target)
	for range 3 {
		s.expect(http.StatusOK, client, nil)
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	wait := client.Start(ctx, load.Plan{Callers: 2000, Rate: 200, Duration: patience}, nil)
	s.Await("a drop", func() bool { return s.Metrics().Dropped("limited") > 0 })
	return func() load.Result {
		cancel()
		return wait()
	}
}

// assertRestartLeavesNoGap ends weir with end, and starts it again.
func (s site) assertRestartLeavesNoGap(policy string, end func()) {
	s.t.Helper()
	s.startPlainNginx()
	s.StartWeir(policy)
	stop := s.useUpConnections()
	before := s.Metrics().Dropped("limited")

	end()
	assert.False(s.t, s.answered(s.Target("", addressA)))
	s.expect(http.StatusOK, s.NewClient(s.Target("", addressB)), nil)
	s.StartWeir(policy)

	assert.Greater(s.t, s.Metrics().Dropped("limited"), before, "the counters went on, and were adopted")
	s.awaitDrop("limited", s.Target("", addressA))
	knocks := stop()
	assert.Zero(s.t, knocks.OK)
	assert.Positive(s.t, knocks.Unanswered)
}

func (s site) assertNothingInTheKernel() {
	s.t.Helper()
	s.Await("the program to go", func() bool {
		veth, err := s.Server.Netlink.LinkByName(netns.Interface)
		require.NoError(s.t, err)
		return !veth.Attrs().Xdp.Attached
	})
	_, err := os.Stat(filepath.Join(s.Weir.Pins.Path(), "weir"))
	assert.ErrorIs(s.t, err, os.ErrNotExist)
	s.expect(http.StatusOK, s.NewClient(s.Target("", addressA)), nil)
}

func TestPromiseACrashIsSafe(t *testing.T) {
	t.Parallel()
	t.Run("the kernel goes on and the next start adopts it", func(t *testing.T) {
		s := newSite(t)
		s.assertRestartLeavesNoGap(kernelOnly+threeConnections, func() { s.Weir.Process.Kill() })
	})

	t.Run("a hold runs out by itself", func(t *testing.T) {
		s := newSite(t)
		s.startPlainNginx()
		s.StartWeir(kernelOnly + reportedTenants)
		debtor, reported := s.Target("", addressA), time.Now()
		hold := s.report("debtor", 4000)
		s.awaitDrop("debtor", debtor)

		s.Weir.Process.Kill()
		s.Await("the hold's end", func() bool { return s.answered(debtor) })
		assert.Greater(t, time.Since(reported), hold-20*time.Millisecond)
	})

	t.Run("detach removes what the crash left", func(t *testing.T) {
		s := newSite(t)
		s.startPlainNginx()
		s.StartWeir(kernelOnly + threeConnections)
		s.useUpConnections()()
		s.Weir.Process.Kill()
		require.False(t, s.answered(s.Target("", addressA)))

		s.Run("detach")
		s.assertNothingInTheKernel()
	})
}

func TestPersistStaysAttachedAcrossACleanStop(t *testing.T) {
	s := newSite(t)
	policy := "kernel: { {{xdp}}, ports: [8443], persist: true }\n" + threeConnections
	s.assertRestartLeavesNoGap(policy, func() { require.NoError(t, s.Weir.Stop()) })
}

func TestCleanStopDetaches(t *testing.T) {
	s := newSite(t)
	s.startPlainNginx()
	s.StartWeir(kernelOnly + threeConnections)
	s.useUpConnections()()

	require.NoError(t, s.Weir.Stop())
	s.assertNothingInTheKernel()
}
