package dpu

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/testenv/netns"
)

const benchTenants = 10_000

// tenantsReceived adds up what the agent's log says.
func (c *card) tenantsReceived() (sum int) {
	for _, match := range regexp.MustCompile(` tenants=(\d+)`).FindAllStringSubmatch(c.log(), -1) {
		count, err := strconv.Atoi(match[1])
		require.NoError(c.t, err)
		sum += count
	}
	return sum
}

// BenchmarkChange changes one tenant, and waits until the card enforces that. "whole" sends
// everything each time, as a new connection does.
func BenchmarkChange(b *testing.B) {
	for _, kind := range []string{"one", "whole"} {
		b.Run(kind, func(b *testing.B) {
			plane, _ := openOnCard(b, XDP, benchTenants)
			card := newCard(b).start(plane)
			host, states := card.connect(), [2]dataplane.State{stateOf(benchTenants), stateOf(benchTenants)}
			states[0].Tenants[benchTenants/2].Rates.Bytes = perSecond(1e6)
			require.NoError(b, host.Apply(states[1]))
			bytes, tenants := card.received.Load(), card.tenantsReceived()
			for i := 0; b.Loop(); i++ {
				if kind == "whole" {
					host.outbox.mu.Lock()
					host.outbox.restartLocked()
					host.outbox.mu.Unlock()
				}
				require.NoError(b, host.Apply(states[i%2]))
			}
			b.ReportMetric(float64(card.received.Load()-bytes)/float64(b.N), "wire-B/op")
			b.ReportMetric(float64(card.tenantsReceived()-tenants)/float64(b.N), "tenants/op")
		})
	}
}

func BenchmarkHoldInXDP(b *testing.B) { benchmarkHold(b, XDP) }

// benchmarkHold times from the host's call of Hold to the sending of the first segment that the card drops.
func benchmarkHold(b *testing.B, mode Mode) {
	plane, hosts := openOnCard(b, mode, benchTenants)
	host, state := newCard(b).start(plane).connect(), stateOf(benchTenants)
	state.Tenants[0] = dataplane.Tenant{Name: "noisy", Sources: []netip.Prefix{netip.PrefixFrom(netns.ClientIPv4[0], 32)}}
	require.NoError(b, host.Apply(state))
	listener, err := hosts.Server.Listen("tcp", serverAddress)
	require.NoError(b, err)
	defer listener.Close()

	var delays []time.Duration
	for b.Loop() {
		client, err := hosts.DialFrom(noisyAddr)(b.Context(), "tcp", serverAddress)
		require.NoError(b, err)
		server, err := listener.Accept()
		require.NoError(b, err)
		start := time.Now()
		require.NoError(b, host.Remote.Hold("noisy", time.Hour))
		delays = append(delays, firstLoss(b, client, server).Sub(start))
		require.NoError(b, errors.Join(host.Hold("noisy", 0), client.Close(), server.Close()))
	}
	status, err := plane.Status()
	require.NoError(b, err)
	require.GreaterOrEqual(b, status.Tenants["noisy"][dataplane.DropHold].Packets, uint64(b.N), "each loss was the hold's")
	slices.Sort(delays)
	b.ReportMetric(float64(delays[len(delays)/2].Microseconds()), "median-µs")
	b.ReportMetric(float64(delays[len(delays)-1].Microseconds()), "max-µs")
	b.ReportMetric(0, "ns/op")
}

// firstLoss sends a byte at a time, and returns when it sent the first that never came.
func firstLoss(b *testing.B, client, server net.Conn) time.Time {
	for word := make([]byte, 1); ; {
		sent := time.Now()
		_, err := client.Write(word)
		require.NoError(b, errors.Join(err, server.SetReadDeadline(time.Now().Add(50*time.Millisecond))))
		if _, err = server.Read(word); errors.Is(err, os.ErrDeadlineExceeded) {
			return sent
		}
		require.NoError(b, err)
	}
}
