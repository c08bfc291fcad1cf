// Package conformance is the suite that every dataplane.DataPlane passes. It uses ordinary sockets
// in network namespaces, so it knows nothing of how a plane works.
package conformance

import (
	"maps"
	"net/netip"
	"slices"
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

// Trait is a way in which a plane differs from the host's XDP.
type Trait int

const (
	// OnCard says that the plane stands in front of the server's interface, which must never see what it drops.
	OnCard Trait = iota
	// HeadersOnly says that the plane knows a payload only by its PSH flag, and has only plain
	// buckets of at least 1/s. Alone, it is spared the cases that it leaves to the host's XDP.
	HeadersOnly
)

// exactCases are those that a HeadersOnly plane leaves to the host's XDP.
var exactCases = map[string]func(*scene){
	"ConnectionsStopAtTheBurst":  connectionsStopAtTheBurst,
	"RequestsStopAtTheBurst":     requestsStopAtTheBurst,
	"BytesArePacedAndNoneIsLost": bytesArePacedAndNoneIsLost,
	"ObserveCountsAndPasses":     observeCountsAndPasses,
	"ReloadKeepsLevels":          reloadKeepsLevels,
}

// Run runs the suite, over IPv4 and over IPv6.
func Run(t *testing.T, harness Harness, traits ...Trait) {
	cases := map[string]func(*scene){
		"RatesAreWithinTwoPercent":           ratesAreWithinTwoPercent,
		"ObservedTenantIsNotHeld":            observedTenantIsNotHeld,
		"SharedSourcesHoldOnlyBoundFlows":    sharedSourcesHoldOnlyBoundFlows,
		"PromiseNestedSourcesDontPay":        nestedSourcesDontPay,
		"HoldLastsUntilItIsEnded":            holdLastsUntilItIsEnded,
		"HoldRunsOutByItself":                holdRunsOutByItself,
		"UnbindReleasesTheFlow":              unbindReleasesTheFlow,
		"PromiseNeighboursDontPay":           neighboursDontPay,
		"PromiseNeighboursBehindOneAddress":  neighboursBehindOneAddress,
		"PromiseAdmittedResponseFinishes":    admittedResponseFinishes,
		"PromiseSparedFlowKeepsSending":      sparedFlowKeepsSending,
		"PromiseOtherTrafficIsNeverTouched":  otherTrafficIsNeverTouched,
		"ReloadKeepsHolds":                   reloadKeepsHolds,
		"TenantThatLeavesIsNoLongerEnforced": tenantThatLeavesIsNoLongerEnforced,
	}
	if !slices.Contains(traits, HeadersOnly) {
		maps.Copy(cases, exactCases)
	}
	if slices.Contains(traits, OnCard) {
		cases["HostNeverSeesWhatTheCardDropped"] = hostNeverSeesWhatTheCardDropped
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

func perSecond(amount, burst int64) dataplane.Rate {
	return dataplane.Rate{Amount: amount, Period: time.Second, Burst: burst}
}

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
	s.limit(dataplane.Rates{Bytes: perSecond(rate, burst)})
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
	c := s.dial(s.noisy, protectedPort)
	s.state.Tenants[1].Rates.Bytes = perSecond(1<<20, 1<<20)
	s.limit(dataplane.Rates{Connections: perSecond(1, 1)})
	s.drain(s.knock)
	s.dial(s.quiet, protectedPort).echoes("fine")
	s.hold(time.Hour)
	c.stalls("held", dataplane.DropHold)
	for range 10 {
		s.dial(s.quiet, protectedPort).echoes("fine")
	}
	s.quietLostNothing()
}

func neighboursBehindOneAddress(s *scene) {
	s.state.Tenants[1].Rates.Bytes = perSecond(1<<20, 1<<20)
	s.apply()
	flooder, neighbour := s.dial(s.shared, protectedPort), s.dial(s.shared, protectedPort)
	flooder.bind(noisy, false)
	neighbour.bind(quiet, false)
	s.hold(time.Hour)
	flooder.stalls("held", dataplane.DropHold)
	neighbour.echoes("fine")
	s.dial(s.shared, protectedPort).echoes("new")
	s.dial(s.quiet, protectedPort).echoes("from its own address")
	s.quietLostNothing()
}

func admittedResponseFinishes(s *scene) {
	c := s.dial(s.noisy, protectedPort)
	s.limit(dataplane.Rates{Bytes: perSecond(1000, 1000)})
	s.hold(time.Hour)
	// Far more than one window, so it arrives only if the acknowledgements pass.
	response := strings.Repeat("x", 1<<20)
	sent := send(c.server, response)
	c.receives(response)
	require.NoError(s.t, <-sent)
	assert.Zero(s.t, s.counts(noisy)[dataplane.DropBytes])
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

func reloadKeepsHolds(s *scene) {
	c := s.dial(s.noisy, protectedPort)
	s.hold(time.Hour)
	s.limit(dataplane.Rates{Connections: perSecond(100, 100)})
	c.stalls("held", dataplane.DropHold)
}

func reloadKeepsLevels(s *scene) {
	s.limit(dataplane.Rates{Connections: once(1)})
	s.dial(s.noisy, protectedPort)
	s.limit(dataplane.Rates{Connections: dataplane.Rate{Amount: 2, Period: time.Hour, Burst: 5}})
	s.cannotConnect(dataplane.DropConnections)
}

func observedTenantIsNotHeld(s *scene) {
	s.state.Tenants[0].Observe = true
	s.apply()
	s.hold(time.Hour)
	s.dial(s.noisy, protectedPort).echoes("fine")
}

func sharedSourcesHoldOnlyBoundFlows(s *scene) {
	s.state.Tenants[0].SourcesShared = true
	s.apply()
	c := s.dial(s.noisy, protectedPort)
	c.bind(noisy, false)
	s.hold(time.Hour)
	c.stalls("held", dataplane.DropHold)
	s.dial(s.noisy, protectedPort).echoes("somebody else")
}

// Inside the held tenant's prefix are a tenant with no limits, a proxy, and a neighbour's bound flow.
func nestedSourcesDontPay(s *scene) {
	s.state.Tenants[0].Sources = []netip.Prefix{netip.PrefixFrom(s.noisy, s.noisy.BitLen()-8).Masked()}
	s.state.Proxies = only(s.shared)
	s.apply()
	guest := s.dial(s.noisy, protectedPort)
	guest.bind(quiet, false)
	s.hold(time.Hour)
	s.dial(s.quiet, protectedPort).echoes("nested")
	s.dial(s.shared, protectedPort).echoes("proxy")
	guest.echoes("bound")
	s.cannotConnect(dataplane.DropHold)
}

func hostNeverSeesWhatTheCardDropped(s *scene) {
	// One segment, yet more than all the neighbour discovery of a new link.
	request := strings.Repeat("x", 1400)
	c := s.dial(s.noisy, protectedPort)
	s.hold(time.Hour)
	before := s.bytesAtHost()
	c.stalls(request, dataplane.DropHold)
	assert.Less(s.t, s.bytesAtHost()-before, len(request))
	s.hold(0)
	c.receives(request)
	assert.Greater(s.t, s.bytesAtHost()-before, len(request))
}

func tenantThatLeavesIsNoLongerEnforced(s *scene) {
	s.hold(time.Hour)
	s.cannotConnect(dataplane.DropHold)
	s.state.Tenants = s.state.Tenants[1:]
	s.apply()
	s.dial(s.noisy, protectedPort).echoes("free")
}
