package loader

import (
	"math/rand/v2"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/dataplane"
)

// nearby returns addresses that differ in a few bits, so that their prefixes nest.
func nearby(random *rand.Rand, size int) netip.Addr {
	bytes := make([]byte, size)
	for range random.IntN(4) {
		bytes[random.IntN(size)] |= 1 << random.IntN(8)
	}
	addr, _ := netip.AddrFromSlice(bytes)
	return addr
}

func TestLongestPrefixWins(t *testing.T) {
	opts := testOptions(t)
	opts.MaxTenants = 1000
	r, random := openRig(t, opts, stateOf()), rand.New(rand.NewPCG(1, 2))
	for _, count := range []int{1, 3, 20, 1000} {
		state, seen := stateOf(), map[netip.Prefix]bool{}
		for len(state.Tenants) < count {
			addr := nearby(random, 4+12*random.IntN(2))
			if source := netip.PrefixFrom(addr, random.IntN(addr.BitLen()+1)).Masked(); !seen[source] {
				seen[source] = true
				state.Tenants = append(state.Tenants, dataplane.Tenant{Name: strconv.Itoa(count) + source.String(), Sources: []netip.Prefix{source}})
			}
		}
		require.NoError(t, r.Apply(state))

		want, got := map[string]uint64{}, map[string]uint64{}
		for range 2000 {
			from, longest, name := nearby(random, 4+12*random.IntN(2)), -1, ""
			for _, tenant := range state.Tenants {
				if source := tenant.Sources[0]; source.Contains(from) && source.Bits() > longest {
					longest, name = source.Bits(), tenant.Name
				}
			}
			if r.passed(packet{from: from}, 1); name != "" {
				want[name]++
			}
		}
		for name, counts := range r.status().Tenants {
			got[name] = counts[dataplane.Pass].Packets
		}
		require.Equal(t, want, got, "%d tenants", count)
	}
}

func TestProxyInsideATenantsSourcesIsChargedToNobody(t *testing.T) {
	r := heldRig(t)
	state := stateOf(chat(dataplane.Rates{}))
	state.Tenants[0].Sources = prefixes("10.1.0.0/16", "10.1.0.5/32")
	state.Proxies = prefixes("::ffff:10.1.0.0/124")
	require.NoError(t, r.Apply(state))
	assert.Equal(t, 1, r.passed(chatSYN, 1))
	assert.Zero(t, r.passed(packet{from: netip.MustParseAddr("10.1.0.16"), syn: true}, 1))
}

func TestStateThatCannotFitChangesNothing(t *testing.T) {
	r := heldRig(t)
	for want, state := range map[string]dataplane.State{
		"raise kernel.max_tenants": numbered(17, dataplane.Rates{}),
		"appears twice":            stateOf(dataplane.Tenant{Name: "a"}, dataplane.Tenant{Name: "a"}),
		"also another tenant's":    stateOf(chat(dataplane.Rates{}), dataplane.Tenant{Name: "b", Sources: prefixes("10.1.2.3/16")}),
		"not a valid prefix":       stateOf(dataplane.Tenant{Name: "a", Sources: []netip.Prefix{{}}}),
	} {
		assert.ErrorContains(t, r.Apply(state), want)
		assert.Zero(t, r.passed(chatSYN, 1), want)
	}
}

func TestReusedSlotInheritsNothing(t *testing.T) {
	r := heldRig(t)
	old := packet{from: nobodyIPv4, payload: "x"}
	r.bind(old, "chat", 1)
	require.Zero(t, r.passed(old, 1))
	slot := r.slot("chat")

	require.NoError(t, r.Apply(stateOf(dataplane.Tenant{Name: "next"})))
	require.Same(t, slot, r.slot("next"))
	assert.Equal(t, 1, r.passed(old, 1))
	assert.Equal(t, 1, r.passed(chatSYN, 1))
	assert.Empty(t, r.status().Tenants)
	assert.Zero(t, r.status().Bindings)
	assert.Zero(t, slot.HeldUntilNs)
}

func TestChangeOfRatesLeavesTheSourcesAlone(t *testing.T) {
	r := heldRig(t)
	table := func() (id ebpf.MapID) {
		require.NoError(t, r.maps.byName["sources"].Lookup(uint32(0), &id))
		return id
	}
	before := table()
	require.NoError(t, r.Apply(stateOf(chat(dataplane.Rates{Bytes: hourly(1, 1)}), dataplane.Tenant{Name: "keys only"})))
	assert.Equal(t, before, table())
}

func TestSharedSourcesAreHeldOnlyWhereBound(t *testing.T) {
	shared := chat(dataplane.Rates{})
	shared.SourcesShared = true
	r := newRig(t, stateOf(shared))
	require.NoError(t, r.Hold("chat", time.Hour))
	p := packet{from: chatIPv4, payload: "x"}
	assert.Equal(t, 1, r.passed(p, 1))
	r.bind(p, "chat", 1)
	assert.Zero(t, r.passed(p, 1))
}
