//go:build vm

package eswitch

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/eswitch/tc"
)

func everyShape() dataplane.State {
	state := stateOf(
		tenantAt("chat", limited, "10.1.0.0/16", "2001:db8:1::/48"),
		tenantAt("rest", dataplane.Rates{Bytes: perSecond(12.5e9, 125e6)}, "0.0.0.0/0", "::/0"))
	state.Proxies = []netip.Prefix{netip.MustParsePrefix("10.1.0.1/32")}
	return state
}

var (
	bookkeeping = regexp.MustCompile(` (handle 0x\w+|(index \d+ )?ref \d+ bind \d+|not_in_hw|random type none pass val 0)`)
	filterStart = regexp.MustCompile(`\bfilter (parent \S+ )?`)
)

// shown returns each filter as tc shows it, on one line, without what differs from run to run.
func (r *rig) shown() (filters []string) {
	text := strings.Join(strings.Fields(r.tc("filter show dev p0 ingress")), " ")
	for _, f := range filterStart.Split(text, -1) {
		if strings.Contains(f, "handle") {
			filters = append(filters, strings.TrimSpace(bookkeeping.ReplaceAllString(f, "")))
		}
	}
	return filters
}

// meaning is what tc must show for a filter. mlx5 offloads police in this form alone: bytes or
// packets, with no peak rate, average rate or overhead, and drop/pipe before mirred.
func meaning(f tc.Filter, police tc.Police) string {
	m, protocol, version := f.Match, "ip", "ipv4"
	if m.Source.Addr().Is6() {
		protocol, version = "ipv6", "ipv6"
	}
	if f.Chain == 0 {
		protocol = "all"
	}
	text := fmt.Sprintf("protocol %s pref %d flower chain %d eth_type %s ip_proto tcp", protocol, f.Priority, f.Chain, version)
	add := func(present bool, format string, values ...any) {
		if present {
			text += " " + fmt.Sprintf(format, values...)
		}
	}
	add(isFlow(m), "dst_ip %s", m.Destination)
	add(m.Source.IsSingleIP(), "src_ip %s", m.Source.Addr())
	add(!m.Source.IsSingleIP() && m.Source.Bits() > 0, "src_ip %s", m.Source)
	add(m.DestinationPort != 0, "dst_port %d", m.DestinationPort)
	add(m.SourcePort != 0, "src_port %d", m.SourcePort)
	add(m.Flags.Mask != 0, "tcp_flags (0x)?%x/(0x)?%x", m.Flags.Value, m.Flags.Mask)
	bucket := map[uint64]string{
		100:    `rate 0bit burst 0b mtu 4096Mb pkts_rate 100 pkts_burst 200`,
		1e6:    `rate 8Mbit burst 2000000b mtu (65535b|64Kb)`,
		12.5e9: `rate 100Gbit burst 125000000b mtu (65535b|64Kb)`,
	}[police.Rate]
	add(f.Police != 0, "action order 1: police %#x %s action drop/pipe overhead 0b", f.Police, bucket)
	add(f.Verdict == tc.Redirect, `action order \d: mirred \(Egress Redirect to device pf0hpf\) stolen`)
	add(f.Verdict == tc.Drop, "action order 1: gact action drop")
	add(f.Verdict == tc.Goto, "action order 1: gact action goto chain %d", ownChain)
	add(f.Verdict == tc.Trap, "action order 1: gact action trap")
	return "^" + text + "$"
}

func TestTcReadsBackEveryRuleAsMeant(t *testing.T) {
	r := newRig(t)
	p := r.enforce(everyShape(), "chat")
	for _, binding := range []dataplane.Binding{
		{Flow: flowFrom("10.1.0.2:1"), Tenant: "chat", Spared: true}, {Flow: flowFrom("[2001:db8:1::2]:1"), Tenant: "chat", Spared: true},
		{Flow: flowFrom("10.2.0.2:1"), Tenant: "chat"}, {Flow: flowFrom("[2001:db8:2::2]:1"), Tenant: "chat"},
	} {
		require.NoError(t, p.Bind(binding))
	}
	p.crash()
	want := p.model.wanted()
	for _, nobody := range []netip.Addr{nobodyIPv4, nobodyIPv6} {
		f := trap(only(nobody), port)
		f.HardwareOnly = false
		want.filters[f] = nil
	}
	r.do(func() error { return onCard(r.opts.Ports, func(c *card) error { return c.writeAll(want) }) })

	shown, seen := r.shown(), map[tc.Filter]bool{}
	assert.Len(t, shown, len(want.filters))
	for f := range want.filters {
		seen[shapeOf(f)] = true
		pattern := regexp.MustCompile(meaning(f, want.police[f.Police].Police))
		require.True(t, slices.ContainsFunc(shown, pattern.MatchString), "no\n%s\nin\n%s", pattern, strings.Join(shown, "\n"))
	}
	for _, s := range append(shapes("IPv4", nobodyIPv4), shapes("IPv6", nobodyIPv6)...) {
		assert.True(t, seen[shapeOf(s.filter)], s.name)
	}
}

func TestDryRunsCommandsGiveTheSameRules(t *testing.T) {
	byWeir, byTc := newRig(t), newRig(t)
	byWeir.enforce(everyShape(), "chat")
	var commands []string
	for _, command := range Commands(byTc.opts, everyShape(), []string{"chat"}) {
		commands = append(commands, strings.TrimPrefix(command, "tc "))
	}
	byTc.tc(commands...)

	// The one difference, which the commands point out.
	gates := strings.NewReplacer(
		"protocol ip pref 1 flower chain 0", "protocol all pref 1 flower chain 0",
		"protocol ipv6 pref 2 flower chain 0", "protocol all pref 1 flower chain 0")
	shown := byTc.shown()
	for i := range shown {
		shown[i] = gates.Replace(shown[i])
	}
	require.NotEmpty(t, shown)
	assert.ElementsMatch(t, byWeir.shown(), shown)
}
