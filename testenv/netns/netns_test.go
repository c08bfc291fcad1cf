package netns_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/netns"
	"github.com/weir/weir/testenv/netns/netnstest"
)

func TestEveryClientAddressReachesTheServer(t *testing.T) {
	pair := netnstest.NewPair(t)
	listener, err := pair.Server.Listen("tcp", ":80")
	require.NoError(t, err)
	defer listener.Close()

	for server, sources := range map[netip.Addr][3]netip.Addr{netns.ServerIPv4: netns.ClientIPv4, netns.ServerIPv6: netns.ClientIPv6} {
		for _, source := range sources {
			conn, err := pair.DialFrom(source)(t.Context(), "tcp", netip.AddrPortFrom(server, 80).String())
			require.NoError(t, err)
			accepted, err := listener.Accept()
			require.NoError(t, err)
			assert.Equal(t, source.String(), accepted.RemoteAddr().(*net.TCPAddr).IP.String())
			conn.Close()
			accepted.Close()
		}
	}
}

func TestNativeXDPSeesTheClientsPackets(t *testing.T) {
	pair := netnstest.NewPair(t)
	const xdpDrop = 1
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type:         ebpf.XDP,
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, xdpDrop), asm.Return()},
	})
	require.NoError(t, err)
	defer program.Close()
	veth, err := pair.Server.Netlink.LinkByName(netns.Interface)
	require.NoError(t, err)

	var attached link.Link
	require.NoError(t, pair.Server.Do(func() (err error) {
		attached, err = link.AttachXDP(link.XDPOptions{Program: program, Interface: veth.Attrs().Index, Flags: link.XDPDriverMode})
		return err
	}))
	defer attached.Close()

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = pair.Client.DialContext(ctx, "tcp", netip.AddrPortFrom(netns.ServerIPv4, 80).String())
	assert.ErrorContains(t, err, "timeout", "a SYN that passed would have been refused")
}

func TestDoReturnsToTheCallersNamespace(t *testing.T) {
	current := func() string {
		name, err := os.Readlink("/proc/thread-self/ns/net")
		require.NoError(t, err)
		return name
	}
	outer, inner := netnstest.New(t), netnstest.New(t)
	require.NoError(t, outer.Do(func() error {
		before := current()
		err := inner.Do(func() error {
			assert.NotEqual(t, before, current())
			return nil
		})
		assert.Equal(t, before, current())
		return err
	}))
}

func TestChildEndsWhenItsParentIsKilled(t *testing.T) {
	const parentVariable = "NETNS_TEST_PARENT"
	if os.Getenv(parentVariable) != "" {
		child, err := netnstest.New(t).Start(exec.Command("sleep", "60"))
		require.NoError(t, err)
		fmt.Println(child.Pid)
		require.NoError(t, child.Wait())
		return
	}

	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), parentVariable+"=1")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	parent, err := netnstest.New(t).Start(cmd)
	require.NoError(t, err)
	pid, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	inNamespace := func() bool {
		_, err := os.Readlink("/proc/" + strings.TrimSpace(pid) + "/ns/net")
		return err == nil
	}
	require.True(t, inNamespace())

	parent.Kill()
	assert.Eventually(t, func() bool { return !inNamespace() }, 10*time.Second, 10*time.Millisecond)
}
