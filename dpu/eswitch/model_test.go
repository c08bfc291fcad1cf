package eswitch

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/eswitch/tc"
)

const port = 8443

var limited = dataplane.Rates{Connections: perSecond(100, 200), Bytes: perSecond(1e6, 2e6)}

func perSecond(amount, burst int64) dataplane.Rate {
	return dataplane.Rate{Amount: amount, Period: time.Second, Burst: burst}
}

func tenantAt(name string, rates dataplane.Rates, sources ...string) dataplane.Tenant {
	t := dataplane.Tenant{Name: name, Rates: rates}
	for _, source := range sources {
		t.Sources = append(t.Sources, netip.MustParsePrefix(source))
	}
	return t
}

func stateOf(tenants ...dataplane.Tenant) dataplane.State {
	return dataplane.State{Ports: []uint16{port}, Tenants: tenants}
}

// crowd is tenants that need four filters each.
func crowd(size int) dataplane.State {
	state := stateOf()
	for i := range size {
		state.Tenants = append(state.Tenants, tenantAt(fmt.Sprint("t", i), limited, fmt.Sprintf("10.%d.%d.0/24", i>>8, i&255)))
	}
	return state
}

func flowFrom(client string) dataplane.Flow {
	flow := dataplane.Flow{Client: netip.MustParseAddrPort(client), Server: netip.MustParseAddrPort("192.0.2.1:8443")}
	if flow.Client.Addr().Unmap().Is6() {
		flow.Server = netip.MustParseAddrPort("[2001:db8::1]:8443")
	}
	return flow
}

// story is a model with a clock that the test moves.
type story struct {
	*model
	t   require.TestingT
	now time.Time
}

func newStory(t require.TestingT, budget int, state dataplane.State) *story {
	s := &story{newModel(Options{Budget: budget}), t, time.Unix(0, 0)}
	require.NoError(t, s.apply(state))
	return s
}

func (s *story) holds(name string, remaining time.Duration) {
	s.tenants[name].hold(s.now, remaining)
	s.revise(s.tenants[name])
}

func (s *story) binds(binding dataplane.Binding) {
	touched, err := s.bind(s.now, binding)
	require.NoError(s.t, err)
	s.revise(touched...)
}

func (s *story) onCard() (names []string) {
	for _, t := range s.choose() {
		names = append(names, t.Name)
	}
	return names
}

func TestBudgetGoesToTheWorstOffendersFirst(t *testing.T) {
	s := newStory(t, 10, crowd(5))
	assert.Equal(t, []string{"t0", "t1"}, s.onCard())
	s.holds("t4", time.Second)
	assert.Equal(t, []string{"t4", "t0"}, s.onCard())

	s.holds("t4", 0)
	s.tenants["t0"].count(dataplane.DropBytes, 1, 1000)
	s.age(s.now)
	s.holds("t3", time.Second)
	assert.Equal(t, []string{"t4", "t0"}, s.onCard(), "one hold does not oust a tenant that is as bad")

	for range 10 * time.Minute / watchEvery {
		s.age(s.now)
	}
	s.holds("t2", time.Second)
	assert.Equal(t, []string{"t2", "t0"}, s.onCard(), "old offences fade")
}

func TestBoundFlowsAreOffloadedOnlyWhileHeldAgainAndAgain(t *testing.T) {
	s := newStory(t, 0, stateOf(tenantAt("chat", limited)))
	s.binds(dataplane.Binding{Flow: flowFrom("[::ffff:10.0.0.1]:40000"), Tenant: "chat"})
	chat := s.tenants["chat"]
	for range 2 {
		s.holds("chat", time.Second)
		assert.Empty(t, chat.rules)
		s.holds("chat", 0)
	}
	s.holds("chat", time.Second)
	require.Len(t, chat.rules, 2)
	assert.Equal(t, ofFlow(flowFrom("10.0.0.1:40000"), pushed), chat.rules[0].Match)
	s.holds("chat", 0)
	assert.Empty(t, chat.rules)

	s.now = s.now.Add(2 * repeatWindow)
	s.holds("chat", time.Second)
	assert.Empty(t, chat.rules)
}

func TestLateBindAndUnbindMissThePortsNextUser(t *testing.T) {
	s, flow := newStory(t, 0, crowd(2)), flowFrom("172.16.0.1:40000")
	s.binds(dataplane.Binding{Flow: flow, Tenant: "t0", Generation: 2})
	s.binds(dataplane.Binding{Flow: flow, Tenant: "t1", Generation: 1})
	s.unbind(flow, 1)
	assert.Len(t, s.tenants["t0"].flows, 1)
	assert.Empty(t, s.tenants["t1"].flows)
}

func TestBindingExpiresWithItsRules(t *testing.T) {
	s := newStory(t, 0, crowd(2))
	s.binds(dataplane.Binding{Flow: flowFrom("10.0.0.1:40000"), Tenant: "t1"})
	s.age(s.now.Add(dataplane.BindingLife - 1))
	assert.Len(t, s.tenants["t0"].rules, 5)
	s.age(s.now.Add(dataplane.BindingLife))
	assert.Len(t, s.tenants["t0"].rules, 4)
	assert.Empty(t, s.bindings)
}

func TestFlowThatWouldBeAWildcardIsRefused(t *testing.T) {
	_, err := newStory(t, 0, crowd(1)).bind(time.Time{}, dataplane.Binding{Flow: flowFrom("10.0.0.1:0"), Tenant: "t0"})
	assert.ErrorContains(t, err, "not a TCP connection")
}

func TestPromiseBadStateChangesNothing(t *testing.T) {
	s := newStory(t, 0, crowd(2))
	want := s.wanted()
	for cause, state := range map[string]dataplane.State{
		"also another tenant's": stateOf(tenantAt("t0", limited, "10.0.0.0/8"), tenantAt("b", limited, "::ffff:10.0.0.1/104")),
		"twice":                 stateOf(tenantAt("t0", limited), tenantAt("t0", limited)),
		"not a valid prefix":    stateOf(dataplane.Tenant{Name: "t0", Sources: []netip.Prefix{{}}}),
	} {
		assert.ErrorContains(t, s.apply(state), cause)
		assert.Equal(t, want, s.wanted())
	}
}

func TestRateIsRoundedUpOrLeftToTheHost(t *testing.T) {
	police, _ := newPolice(1, dataplane.Rate{Amount: 100, Period: time.Minute, Burst: 10}, true)
	assert.Equal(t, tc.Police{Index: 1, Packets: true, Rate: 2, Burst: 10}, police)
	police, _ = newPolice(1, perSecond(12.5e9, 1), false)
	assert.Equal(t, tc.Police{Index: 1, Rate: 12.5e9, Burst: leastByteBurst}, police)

	for reason, rate := range map[string]dataplane.Rate{
		"zero": perSecond(0, 0), "more than": perSecond(1e9, 1<<31), "274 s": perSecond(1000, 1e6),
	} {
		police, whyNot := newPolice(1, rate, false)
		assert.Zero(t, police)
		assert.Contains(t, whyNot, reason)
	}
}

func TestNamesWithOneChecksumDontSharePolice(t *testing.T) {
	require.Equal(t, policeIndex("plumless", map[uint32]bool{}), policeIndex("buckeroo", map[uint32]bool{}))
	state := stateOf(tenantAt("plumless", limited, "10.0.0.1/32"), tenantAt("buckeroo", limited, "10.0.0.2/32"))
	assert.Len(t, newStory(t, 0, state).wanted().police, 4)
}

func TestRefusedTenantIsTriedLessAndLessOften(t *testing.T) {
	var r refusal
	now, tries := time.Unix(0, 0), []int{}
	for turn := range 40 {
		if r.age(now); !r.standing {
			r.record(now, assert.AnError)
			tries = append(tries, turn)
		}
		now = now.Add(watchEvery)
	}
	assert.Equal(t, []int{0, 1, 2, 5, 12, 27}, tries)
}

func TestCommandsKeepANameOneWord(t *testing.T) {
	commands := Commands(Options{Ports: []Port{{"p0;x", "it's"}}}, crowd(1), nil)
	assert.Contains(t, commands, "tc qdisc add dev 'p0;x' ingress")
	assert.True(t, slices.ContainsFunc(commands, func(c string) bool { return strings.HasSuffix(c, `dev 'it'\''s'`) }))
}

func BenchmarkPlanFor10000Tenants(b *testing.B) {
	state := crowd(10_000)
	s := newStory(b, 0, state)
	b.Run("Apply", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, s.apply(state))
			s.wanted()
		}
	})
	b.Run("Hold", func(b *testing.B) {
		for b.Loop() {
			s.holds("t7", time.Second)
			s.wanted()
		}
	})
}
