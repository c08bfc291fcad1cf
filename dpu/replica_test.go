package dpu

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/dpuv1"
)

func drawState(t *rapid.T) dataplane.State {
	state := stateOf(4)
	state.Tenants = rapid.Permutation(state.Tenants).Draw(t, "order")[:rapid.IntRange(0, 4).Draw(t, "tenants")]
	flag := func() bool { return rapid.Bool().Draw(t, "flag") }
	for i := range state.Tenants {
		tenant := &state.Tenants[i]
		tenant.Observe, tenant.SourcesShared = flag(), flag()
		if flag() {
			tenant.Rates.Requests = dataplane.Rate{Period: time.Minute}
		}
		if flag() {
			tenant.Sources = append(tenant.Sources, netip.MustParsePrefix(fmt.Sprintf("2001:db8:%d::/48", i+1)))
		}
	}
	if state.ObserveUnknown = flag(); flag() {
		state.Proxies = []netip.Prefix{netip.MustParsePrefix("10.9.0.0/28")}
	}
	if flag() {
		state.Unknown.Bytes = perSecond(5)
	}
	return state
}

func TestCardEndsUpLikeAPlaneThatWasToldDirectly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		direct, far, out := newNotebook(), newNotebook(), newOutbox()
		host, card := &Remote{outbox: out}, newReplica(far, quietly)
		both := func(change func(dataplane.DataPlane) error) {
			require.NoError(t, change(direct))
			require.NoError(t, change(host))
		}
		drawBinding := func(t *rapid.T) dataplane.Binding {
			b := bindingOf(rapid.StringMatching(`t[0-3]`).Draw(t, "tenant"), rapid.IntRange(1, 2).Draw(t, "flow"))
			b.Generation, b.Spared = rapid.Uint64Range(1, 3).Draw(t, "generation"), rapid.Bool().Draw(t, "spared")
			return b
		}
		t.Repeat(map[string]func(*rapid.T){
			"apply": func(t *rapid.T) {
				state := drawState(t)
				both(func(p dataplane.DataPlane) error { return p.Apply(state) })
			},
			"hold": func(t *rapid.T) {
				tenant, hours := drawBinding(t).Tenant, rapid.IntRange(0, 1).Draw(t, "hours")
				both(func(p dataplane.DataPlane) error { return p.Hold(tenant, time.Duration(hours)*time.Hour) })
			},
			"bind": func(t *rapid.T) {
				b := drawBinding(t)
				both(func(p dataplane.DataPlane) error { return p.Bind(b) })
			},
			"unbind": func(t *rapid.T) {
				b := drawBinding(t)
				both(func(p dataplane.DataPlane) error { return p.Unbind(b.Flow, b.Generation) })
			},
			"lose": func(*rapid.T) {
				out.take(time.Now())
				out.restart()
			},
			"deliver": func(t *rapid.T) {
				if request := out.take(time.Now()); request != nil {
					require.NoError(t, card.update(t.Context(), time.Now(), request))
				}
				require.ElementsMatch(t, direct.state.Tenants, far.state.Tenants)
				want, got := direct.state, far.state
				want.Tenants, got.Tenants = nil, nil
				require.Equal(t, want, got)
				require.Equal(t, direct.bindings, far.bindings)
				require.Equal(t, slices.Sorted(maps.Keys(direct.holds)), slices.Sorted(maps.Keys(far.holds)))
			},
		})
	})
}

func TestTimeAwayCountsAgainstHoldsAndBindings(t *testing.T) {
	start, out := time.Now(), newOutbox()
	out.apply(start, stateOf(1))
	out.hold("t0", start.Add(time.Hour))
	out.bind(start, bindingOf("t0", 1))
	request := out.take(start.Add(dataplane.BindingLife))
	assert.Empty(t, request.Bindings)
	assert.Equal(t, time.Hour-dataplane.BindingLife, time.Duration(request.Holds[0].RemainingNs))
}

func FuzzMalformedRequestChangesNothing(f *testing.F) {
	state := stateOf(2)
	for _, request := range []*dpuv1.SyncRequest{
		{Whole: true, Settings: encodeSettings(&state), Bindings: []*dpuv1.Binding{encodeBinding(bindingOf("t0", 1))}},
		{Whole: true, Settings: &dpuv1.Settings{Ports: []uint32{1 << 16}}},
		{Tenants: []*dpuv1.Tenant{{Name: "a", Sources: [][]byte{{10, 0, 0, 0, 33}}}}},
		{Tenants: []*dpuv1.Tenant{{Name: "a"}, {Name: "a"}}},
		{RemovedTenants: []string{"t0"}, Bindings: []*dpuv1.Binding{{Client: []byte{1}}}},
	} {
		data, err := request.MarshalVT()
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var request dpuv1.SyncRequest
		if request.UnmarshalVT(data) != nil {
			return
		}
		plane := newNotebook()
		card := newReplica(plane, quietly)
		card.apply(state)
		if card.update(t.Context(), time.Now(), &request) != nil {
			require.Equal(t, stateOf(2), plane.state)
		}
		names := map[string]bool{}
		for _, tenant := range plane.state.Tenants {
			require.False(t, names[tenant.Name])
			names[tenant.Name] = true
			require.False(t, slices.ContainsFunc(tenant.Sources, func(p netip.Prefix) bool { return !p.IsValid() }))
		}
	})
}
