package eswitch

import (
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/eswitch/tc"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

// neighbourhood is so few addresses that prefixes nest and flows fall inside them.
var neighbourhood = func() (addresses []netip.Addr) {
	for i := range 8 {
		addresses = append(addresses, netip.MustParseAddr(fmt.Sprint("10.0.0.", i)), netip.MustParseAddr(fmt.Sprint("2001:db8:1::", i)))
	}
	return addresses
}()

func flowOf(client netip.Addr) dataplane.Flow {
	return flowFrom(netip.AddrPortFrom(client, 40000).String())
}

func anyRate(t *rapid.T) dataplane.Rate {
	return dataplane.Rate{
		Amount: rapid.Int64Range(0, 1<<40).Draw(t, "amount"), Burst: rapid.Int64Range(0, 1<<33).Draw(t, "burst"),
		Period: rapid.SampledFrom([]time.Duration{0, time.Second, time.Second, time.Hour}).Draw(t, "period"),
	}
}

func anyStory(t *rapid.T) (*story, dataplane.State) {
	state, names := stateOf(), []string{"a", "b", "c", "d"}
	for _, name := range names {
		state.Tenants = append(state.Tenants, dataplane.Tenant{
			Name: name, Rates: dataplane.Rates{Connections: anyRate(t), Bytes: anyRate(t)},
			Observe: rapid.IntRange(0, 9).Draw(t, "observe") == 5, SourcesShared: rapid.IntRange(0, 5).Draw(t, "shared") == 3,
		})
	}
	prefix := rapid.Custom(func(t *rapid.T) netip.Prefix {
		addr := rapid.SampledFrom(neighbourhood).Draw(t, "address")
		return netip.PrefixFrom(addr, addr.BitLen()-rapid.SampledFrom([]int{0, 1, 2, 3, addr.BitLen()}).Draw(t, "size")).Masked()
	})
	for _, source := range rapid.SliceOfNDistinct(prefix, 4, 12, rapid.ID).Draw(t, "sources") {
		owner := &state.Tenants[rapid.IntRange(0, len(names)-1).Draw(t, "owner")]
		owner.Sources = append(owner.Sources, source)
	}
	state.Proxies = rapid.SliceOfN(prefix, 0, 2).Draw(t, "proxies")
	s := newStory(t, rapid.SampledFrom([]int{10, 25, 1000}).Draw(t, "budget"), state)
	for range 10 {
		name := rapid.SampledFrom(names).Draw(t, "tenant")
		if rapid.Bool().Draw(t, "hold") {
			s.holds(name, rapid.SampledFrom([]time.Duration{time.Hour, time.Second, 0}).Draw(t, "remaining"))
			continue
		}
		flow := flowOf(rapid.SampledFrom(neighbourhood).Draw(t, "client"))
		s.binds(dataplane.Binding{Flow: flow, Tenant: name, Spared: rapid.Bool().Draw(t, "spared")})
	}
	return s, state
}

// classify returns the filter of a chain that takes the segment. A tie is an error, since the
// hardware would settle it as it pleased. Gates may tie, as they all do the same.
func classify(t *rapid.T, set ruleSet, chain uint32, flow dataplane.Flow, flags uint16) (first tc.Filter, found bool) {
	for f := range set.filters {
		m := f.Match
		if f.Chain != chain || !m.Source.Contains(flow.Client.Addr()) || flags&m.Flags.Mask != m.Flags.Value ||
			m.DestinationPort != 0 && m.DestinationPort != flow.Server.Port() ||
			isFlow(m) && (m.SourcePort != flow.Client.Port() || m.Destination != flow.Server.Addr()) {
			continue
		}
		require.False(t, found && chain != 0 && f.Priority == first.Priority, "%v ties with %v", f, first)
		if !found || f.Priority < first.Priority {
			first, found = f, true
		}
	}
	return first, found
}

// ownerOf finds a source's tenant the slow way.
func ownerOf(state dataplane.State, addr netip.Addr) (name string) {
	longest := -1
	for _, t := range state.Tenants {
		for _, source := range t.Sources {
			if source.Contains(addr) && source.Bits() > longest {
				name, longest = t.Name, source.Bits()
			}
		}
	}
	if slices.ContainsFunc(state.Proxies, func(p netip.Prefix) bool { return p.Contains(addr) }) {
		return ""
	}
	return name
}

func TestPromiseASegmentMeetsOnlyItsOwnTenantsRules(t *testing.T) {
	const ack = 0x10
	rapid.Check(t, func(t *rapid.T) {
		s, state := anyStory(t)
		set := s.wanted()
		require.LessOrEqual(t, len(set.filters), s.budget)
		for _, client := range neighbourhood {
			for _, flags := range []uint16{tc.SYN, tc.PSH | ack, ack} {
				flow := flowOf(client)
				owner, bound := s.tenants[ownerOf(state, client)], s.bindings[flow]
				if flags == tc.SYN {
					bound = nil
				} else if bound != nil {
					owner = s.tenants[bound.Tenant]
				}
				var f tc.Filter
				if _, gated := classify(t, set, 0, flow, flags); gated {
					f, gated = classify(t, set, ownChain, flow, flags)
					require.True(t, gated, "a gate leads to no rule")
				}
				checkJudgement(t, set, f, owner, bound, flags == ack)

				flow.Server = netip.AddrPortFrom(flow.Server.Addr(), port+1)
				_, gated := classify(t, set, 0, flow, flags)
				require.False(t, gated, "another port is touched")
			}
		}
	})
}

func checkJudgement(t *rapid.T, set ruleSet, f tc.Filter, owner *tenant, bound *binding, bareACK bool) {
	enforced := owner != nil && !owner.Observe && owner.inBudget && !bareACK
	if f.Verdict == tc.Drop || f.Police != 0 {
		require.True(t, enforced)
		require.Same(t, owner, set.filters[f])
	}
	if bound == nil {
		require.Equal(t, enforced && owner.held && !owner.SourcesShared, f.Verdict == tc.Drop)
	} else if !enforced || !owner.held || bound.Spared {
		require.NotEqual(t, tc.Drop, f.Verdict)
	} else if owner.streak >= repeatedHolds {
		require.Equal(t, tc.Drop, f.Verdict)
	}
}

// The conditions are those of drivers/net/ethernet/mellanox/mlx5/core in Linux. Those on the
// actions' control words are checked on what tc reads back, in TestTcReadsBackEveryRuleAsMeant.
func TestEveryRuleMeetsTheConditionsOfMlx5(t *testing.T) {
	tried := map[tc.Filter]bool{}
	for _, s := range append(shapes("", nobodyIPv4), shapes("", nobodyIPv6)...) {
		tried[shapeOf(s.filter)] = true
	}
	rapid.Check(t, func(t *rapid.T) {
		s, _ := anyStory(t)
		set := s.wanted()
		versions := map[uint16]int{}
		for f := range set.filters {
			require.True(t, f.HardwareOnly)
			require.True(t, tried[shapeOf(f)], "the selftest has no rule like %v", f)
			if f.Police != 0 { // en/tc/act/police.c: a conforming packet is piped, so an action must follow.
				require.Equal(t, tc.Redirect, f.Verdict)
				require.Contains(t, set.police, f.Police)
			}
			if f.Verdict == tc.Goto { // en/tc/act/goto.c: only forwards.
				require.Greater(t, f.Target, f.Chain)
			} else if bits := f.Match.Source.Addr().BitLen(); versions[f.Priority] == 0 {
				versions[f.Priority] = bits
			} else {
				require.Equal(t, versions[f.Priority], bits, "a priority has one protocol")
			}
		}
		for _, p := range set.police { // en/tc/meter.c
			bits, burst := p.Rate<<3, p.Burst
			if p.Packets {
				bits, burst = p.Rate<<10, p.Burst<<7
			}
			require.True(t, bits >= 4 && bits < 8e9*0x100, "rate %d", bits)
			require.True(t, burst > 0 && burst <= 0x7fffffff, "burst %d", burst)
			require.True(t, p.HardwareOnly, "the kernel refuses an action whose flags are not its filter's")
			require.False(t, p.Index >= 0x10000000 && p.Index <= 0x1fffffff, "that index is Open vSwitch's")
		}
	})
}

// shapeOf keeps what the driver looks at in deciding whether it can take a filter.
func shapeOf(f tc.Filter) tc.Filter {
	m := f.Match
	version := netip.IPv6Unspecified()
	if m.Source.Addr().Is4() {
		version = netip.IPv4Unspecified()
	}
	return tc.Filter{Chain: f.Chain, Police: min(f.Police, 1), Verdict: f.Verdict, Target: f.Target, Match: tc.Match{
		Source: only(version), SourcePort: min(m.SourcePort, 1), DestinationPort: min(m.DestinationPort, 1), Flags: m.Flags,
	}}
}
