package proxy_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/proxy"
)

func TestShutdownLetsStreamsFinish(t *testing.T) {
	over(t, protocols, func(t *testing.T, p protocol) {
		upstream := make(script)
		r := p.start(t, config{Upstream: upstream})
		idle := r.dial()
		got := r.post(stream(9, 0))

		stopped := make(chan error, 1)
		go func() { stopped <- r.Server.Shutdown(t.Context()) }()
		idle.assertClosed()
		upstream <- tokenEvent
		got.events(1)
		require.Empty(t, stopped)

		upstream <- usageEvent(9, 1) + doneEvent
		close(upstream)
		assert.Equal(t, doneEvent, got.text(http.StatusOK))
		require.NoError(t, <-stopped)
		assert.Equal(t, quota.Usage{Input: 9, Output: 1}, r.Traffic("chat").Settled)
	})
}

// stopNow shuts down with no time to drain.
func (r *rig) stopNow() {
	ctx, cancel := context.WithCancel(r.t.Context())
	cancel()
	require.ErrorIs(r.t, r.Server.Shutdown(ctx), context.Canceled)
}

func TestShutdownCutsAndSettlesWhatOutlastsIt(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		upstream := make(script)
		r := p.start(t, config{Upstream: upstream})
		got := r.post(stream(9, 0))
		upstream <- strings.Repeat(tokenEvent, 10)
		got.events(10)

		r.stopNow()
		assert.Zero(t, r.Traffic("chat").InFlight)
		assert.Positive(t, r.Traffic("chat").Settled.Output)
		_, err := io.ReadAll(got.Reader)
		assert.Error(t, err)
	})
}

func TestListenerIsPlainTCP(t *testing.T) {
	listener, err := proxy.Listen(t.Context(), "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	raw, err := listener.(*net.TCPListener).SyscallConn()
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) {
		protocol, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PROTOCOL)
		assert.NoError(t, err)
		assert.Equal(t, unix.IPPROTO_TCP, protocol)
	}))
}
