package main

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/need"
	"github.com/weir/weir/testenv/netns"
)

func TestKernelAlonePersistsUntilDetached(t *testing.T) {
	need.Root(t)
	hosts, err := netns.NewPair()
	require.NoError(t, err)
	t.Cleanup(hosts.Close)
	server := netip.AddrPortFrom(netns.ServerIPv4, 8000).String()
	listener, err := hosts.Server.Listen("tcp", server)
	require.NoError(t, err)
	defer listener.Close()
	connects := func(patience time.Duration) bool {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		conn, err := hosts.DialFrom(netns.ClientIPv4[0])(ctx, "tcp", server)
		if err == nil {
			conn.Close()
		}
		return err == nil
	}
	pin := filepath.Join(t.TempDir(), "pin")
	t.Cleanup(func() { weir("detach", "--pin", pin) })

	p := startWeir(t, fmt.Sprintf(`state: .
kernel: {interfaces: [%s], ports: [8000], pin: %s, max_tenants: 8, persist: true}
tenants: {chat: {sources: [%s], limits: {connections: 1/h}}}
`, netns.Interface, pin, netns.ClientIPv4[0]), hosts.Server.Do)
	assert.True(t, connects(10*time.Second))
	assert.False(t, connects(300*time.Millisecond))
	got := p.status("chat").stdout
	assert.Contains(t, got, "xdp is attached to veth0 in native mode.")
	assert.Regexp(t, `\nxdp +drop +connections +[1-9]`, got)
	assert.Contains(t, weir("detach", "--config", p.path).stderr, "another weir is running")

	p.signal(syscall.SIGTERM)
	require.Equal(t, exitDone, p.wait())
	assert.False(t, connects(300*time.Millisecond))

	assert.Equal(t, exitDone, weir("detach", "--config", "missing.yaml", "--pin", pin).exit)
	assert.True(t, connects(10*time.Second))
	assert.NoDirExists(t, pin)
}

func TestDetachTurnsToTheDefaultPinWhenThePolicyIsBroken(t *testing.T) {
	var stderr strings.Builder
	e := &env{stderr: &stderr, config: policyFile(t, "kernel: [")}
	assert.Empty(t, e.policyPin())
	assert.Contains(t, stderr.String(), "give --pin")
}
