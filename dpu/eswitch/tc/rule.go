// Package tc is the part of Linux traffic control that an eSwitch offloads: flower filters on an
// interface's ingress, and the police actions that they share. Each rule can be sent to the
// kernel, read back from it, or written as a command for tc(8).
package tc

import (
	"math"
	"net/netip"
)

// Link is a network interface.
type Link struct {
	Name  string
	Index int
}

// Path is the interface whose ingress has the filters, and the one to which they redirect.
type Path struct {
	From, To Link
}

// The TCP flags that a Match may name.
const (
	SYN = 0x02
	PSH = 0x08
)

// Flags matches the TCP segments whose flags under Mask are Value.
type Flags struct {
	Value, Mask uint16
}

// Match selects TCP segments. Source gives the IP version; any other field is a wildcard when zero.
type Match struct {
	Source          netip.Prefix
	SourcePort      uint16
	Destination     netip.Addr
	DestinationPort uint16
	Flags           Flags
}

// Verdict is a filter's last action.
type Verdict uint8

// The verdicts. A filter that was read back with any other has the zero Verdict.
const (
	Redirect Verdict = iota + 1 // out of Path.To
	Drop
	Goto // to Filter.Target
	Trap // from the hardware to the kernel
)

// Filter is a flower filter. Those in chain 0 take every protocol, so that both IP versions can
// share a priority there.
type Filter struct {
	Chain    uint32
	Priority uint16
	Match    Match
	// Police is the index of an action that comes before the verdict, or zero.
	Police  uint32
	Verdict Verdict
	Target  uint32
	// HardwareOnly makes the kernel refuse a filter that the device does not take.
	HardwareOnly bool
}

// Police is a token bucket. It drops what exceeds it, and hands the rest to the next action.
type Police struct {
	Index uint32
	// Packets says that Rate and Burst count packets. Otherwise they count bytes.
	Packets bool
	// Rate is for each second.
	Rate, Burst uint64
	// HardwareOnly must agree with the filters that name the action.
	HardwareOnly bool
}

const (
	ticksPerSecond = 1e9 / 64
	// LongestBurst is the most seconds that a Police may take to fill: the kernel is told it in 32 bits.
	LongestBurst = math.MaxUint32 / uint64(ticksPerSecond)
	// largestPacket replaces the default, under which a jumbo frame always exceeds.
	largestPacket = math.MaxUint16
)

func (p Police) burstTicks() uint64 { return (p.Burst*ticksPerSecond + p.Rate - 1) / p.Rate }

// Equal reports whether the kernel, which keeps a burst as a time, would hold the same for both.
func (p Police) Equal(q Police) bool {
	sameBurst := p.Rate > 0 && q.Rate > 0 && p.burstTicks() == q.burstTicks()
	p.Burst = q.Burst
	return sameBurst && p == q
}

// Stats is what an action has seen. Packets and Bytes include what it dropped.
type Stats struct {
	Packets, Bytes, Drops uint64
}

// InstalledFilter is a filter as the kernel reports it.
type InstalledFilter struct {
	Filter
	Handle     uint32
	InHardware bool
	// RedirectsTo is an interface's index.
	RedirectsTo int
	// Stats are those of the verdict, which no other filter shares.
	Stats Stats
}

// InstalledPolice is a police action as the kernel reports it.
type InstalledPolice struct {
	Police
	Stats Stats
}
