package eswitch

import (
	"cmp"
	"net/netip"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/eswitch/tc"
)

// Where weir's rules stand. Open vSwitch puts its flows in chain 0 from priority 2 on, so weir has
// only gates there, at priority 1. They lead to its own chain, in which it is free to order rules.
// The rules have no cookie, since Open vSwitch takes a filter with one for its own.
const (
	gatePriority = 1
	ownChain     = 0x0fff7765

	// The filters' handles and the police indexes from firstID to lastID are weir's.
	// The first is kept for trials, which may run beside an agent.
	firstID = 0x70000000
	lastID  = 0x7fffffff
)

func isOurs(id uint32) bool { return id >= firstID && id <= lastID }

// step orders the rules for one prefix, or for one flow.
type step int

const (
	stepHold   step = iota
	stepPolice      // SYNs and pushed data, each by its own action
	stepPass        // the rest of the owner's traffic
	stepExempt      // keeps traffic from the rules of a prefix around it
	steps
)

var (
	syn    = tc.Flags{Value: tc.SYN, Mask: tc.SYN}
	notSYN = tc.Flags{Mask: tc.SYN}
	// pushed is as near as flower comes to "has a payload". It never matches a bare ACK.
	pushed = tc.Flags{Value: tc.PSH, Mask: tc.SYN | tc.PSH}
)

func isFlow(match tc.Match) bool { return match.Destination.IsValid() }

func fromSource(source netip.Prefix, flags tc.Flags) tc.Match {
	return tc.Match{Source: source, Flags: flags}
}

func ofFlow(flow dataplane.Flow, flags tc.Flags) tc.Match {
	return tc.Match{
		Source: only(flow.Client.Addr()), SourcePort: flow.Client.Port(),
		Destination: flow.Server.Addr(), DestinationPort: flow.Server.Port(), Flags: flags,
	}
}

func only(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// gate sends what matches into weir's chain, where some rule must take it.
func gate(match tc.Match) tc.Filter {
	return tc.Filter{Priority: gatePriority, Match: match, Verdict: tc.Goto, Target: ownChain}
}

// rule is a filter of weir's chain. Flows come first, then prefixes from the longest. A priority has
// one IP version, and its filters never overlap, since the hardware keeps no order within it.
func rule(at step, match tc.Match) tc.Filter {
	level, version := 0, 0
	if !isFlow(match) {
		level = 1 + match.Source.Addr().BitLen() - match.Source.Bits()
	}
	if match.Source.Addr().Is6() {
		version = 1
	}
	f := tc.Filter{Chain: ownChain, Priority: uint16(1 + 2*(level*int(steps)+int(at)) + version), Match: match, Verdict: tc.Redirect}
	if at == stepHold {
		f.Verdict = tc.Drop
	}
	return f
}

func policed(match tc.Match, police tc.Police) tc.Filter {
	f := rule(stepPolice, match)
	f.Police = police.Index
	return f
}

func stepOf(f tc.Filter) step { return step(f.Priority-1) / 2 % steps }

// isHold reports whether the filter must not outlast the agent.
func isHold(f tc.Filter) bool { return f.Verdict == tc.Drop || f.Verdict == tc.Goto && isFlow(f.Match) }

// safeOrder is the order in which to add filters, and the reverse of that in which to remove them:
// no rule stands without its exemptions, and no gate without the rules behind it.
func safeOrder(a, b tc.Filter) int {
	rank := func(f tc.Filter) step {
		if f.Chain == 0 {
			return steps + 1
		}
		return steps - stepOf(f)
	}
	return cmp.Compare(rank(a), rank(b))
}
