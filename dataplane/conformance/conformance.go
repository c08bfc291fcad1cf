// Package conformance is the suite that every dataplane.DataPlane passes. It uses ordinary sockets
// in network namespaces, so it knows nothing of how a plane works.
package conformance

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/testenv/netns"
)

// Harness sets up the plane under test.
type Harness interface {
	// Start returns a new plane, and two new hosts with the addresses of a netns.Pair. The plane
	// judges what the client sends to the server. All of them end with the test.
	Start(t *testing.T) (dataplane.DataPlane, *netns.Pair)
}

// Run runs the suite, over IPv4 and over IPv6.
func Run(t *testing.T, harness Harness) {
	cases := map[string]func(*scene){
		"ConnectionsStopAtTheBurst":          connectionsStopAtTheBurst,
		"RequestsStopAtTheBurst":             requestsStopAtTheBurst,
		"BytesArePacedAndNoneIsLost":         bytesArePacedAndNoneIsLost,
		"HoldLastsUntilItIsEnded":            holdLastsUntilItIsEnded,
		"HoldRunsOutByItself":                holdRunsOutByItself,
		"ObserveCountsAndPasses":             observeCountsAndPasses,
		"UnbindReleasesTheFlow":              unbindReleasesTheFlow,
		"PromiseNeighboursDontPay":           neighboursDontPay,
		"PromiseNeighboursBehindOneAddress":  neighboursBehindOneAddress,
		"PromiseAdmittedResponseFinishes":    admittedResponseFinishes,
		"PromiseSparedFlowKeepsSending":      sparedFlowKeepsSending,
		"PromiseOtherTrafficIsNeverTouched":  otherTrafficIsNeverTouched,
		"ReloadKeepsHoldsAndLevels":          reloadKeepsHoldsAndLevels,
		"TenantThatLeavesIsNoLongerEnforced": tenantThatLeavesIsNoLongerEnforced,
	}
	for _, family := range families {
		for name, run := range cases {
			t.Run(family.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				run(newScene(t, harness, family))
			})
		}
	}
}

// once allows n at once, and nothing more while a test lasts.
func once(n int64) dataplane.Rate { return dataplane.Rate{Amount: 1, Period: time.Hour, Burst: n} }

func connectionsStopAtTheBurst(s *scene) {
	s.limit(dataplane.Rates{Connections: once(3)})
	for range 3 {
		s.dial(s.noisy, protectedPort).echoes("hello")
	}
	s.cannotConnect(dataplane.DropConnections)
}

func requestsStopAtTheBurst(s *scene) {
	const request = "GET / HTTP/1.1\r\n\r\n"
	s.limit(dataplane.Rates{Requests: once(2)})
	c := s.dial(s.noisy, protectedPort)
	c.echoes(request)
	c.echoes(request)
	c.echoes("more of a body")
	c.stalls(request, dataplane.DropRequests)
}

func bytesArePacedAndNoneIsLost(s *scene) {
	const rate, burst, size = 1_000_000, 100_000, 200_000
	s.limit(dataplane.Rates{Bytes: dataplane.Rate{Amount: rate, Period: time.Second, Burst: burst}})
	start := time.Now()
	s.dial(s.noisy, protectedPort).echoes(strings.Repeat("x", size))
	assert.GreaterOrEqual(s.t, time.Since(start), (size-burst)*time.Second/rate)
}

func holdLastsUntilItIsEnded(s *scene) {
	c := s.dial(s.noisy, protectedPort)
	s.hold(time.Hour)
	s.cannotConnect(dataplane.DropHold)
	c.stalls("held", dataplane.DropHold)
	s.hold(0)
	c.receives("held")
}

func holdRunsOutByItself(s *scene) {
	const hold = 100 * time.Millisecond
	c := s.dial(s.noisy, protectedPort)
	start := time.Now()
	s.hold(hold)
	c.echoes("late")
	assert.GreaterOrEqual(s.t, time.Since(start), hold)
}

func observeCountsAndPasses(s *scene) {
	s.state.Tenants[0].Observe = true
	s.limit(dataplane.Rates{Connections: once(1)})
	s.dial(s.noisy, protectedPort).echoes("first")
	s.dial(s.noisy, protectedPort).echoes("second")
	s.awaitDrop(dataplane.DropConnections, 0)
}

func unbindReleasesTheFlow(s *scene) {
	c := s.dial(s.shared, protectedPort)
	c.bind(noisy, false)
	s.hold(time.Hour)
	c.stalls("bound", dataplane.DropHold)
	require.NoError(s.t, s.plane.Unbind(c.flow(), 1))
	c.receives("bound")
}

func neighboursDontPay(s *scene) {
	s.limit(dataplane.Rates{Connections: once(1)})
	c := s.dial(s.noisy, protectedPort)
	s.cannotConnect(dataplane.DropConnections)
	s.hold(time.Hour)
	c.stalls("held", dataplane.DropHold)
	for range 10 {
		s.dial(s.quiet, protectedPort).echoes("fine")
	}
	s.quietLostNothing()
}

func neighboursBehindOneAddress(s *scene) {
	flooder, neighbour := s.dial(s.shared, protectedPort), s.dial(s.shared, protectedPort)
	flooder.bind(noisy, false)
	neighbour.bind(quiet, false)
	s.hold(time.Hour)
	flooder.stalls("held", dataplane.DropHold)
	neighbour.echoes("fine")
	s.dial(s.shared, protectedPort).echoes("new")
	s.quietLostNothing()
}

func admittedResponseFinishes(s *scene) {
	c := s.dial(s.noisy, protectedPort)
	s.hold(time.Hour)
	// Far more than one window, so it arrives only if the acknowledgements pass.
	response := strings.Repeat("x", 1<<20)
	sent := send(c.server, response)
	c.receives(response)
	require.NoError(s.t, <-sent)
}

func sparedFlowKeepsSending(s *scene) {
	c := s.dial(s.noisy, protectedPort)
	c.bind(noisy, true)
	s.hold(time.Hour)
	c.echoes("window update")
	c.bind(noisy, false)
	c.stalls("next request", dataplane.DropHold)
}

func otherTrafficIsNeverTouched(s *scene) {
	s.hold(time.Hour)
	s.dial(s.noisy, otherPort).echoes("fine")
	assert.Zero(s.t, s.counts(noisy))
	s.cannotConnect(dataplane.DropHold)
}

func reloadKeepsHoldsAndLevels(s *scene) {
	s.limit(dataplane.Rates{Connections: once(1)})
	c := s.dial(s.noisy, protectedPort)
	s.hold(time.Hour)
	s.limit(dataplane.Rates{Connections: dataplane.Rate{Amount: 2, Period: time.Hour, Burst: 5}})
	c.stalls("held", dataplane.DropHold)
	s.hold(0)
	s.cannotConnect(dataplane.DropConnections)
}

func tenantThatLeavesIsNoLongerEnforced(s *scene) {
	s.hold(time.Hour)
	s.cannotConnect(dataplane.DropHold)
	s.state.Tenants = s.state.Tenants[1:]
	s.apply()
	s.dial(s.noisy, protectedPort).echoes("free")
}
