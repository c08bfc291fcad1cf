package tc

import (
	"encoding/binary"
	"math"
	"net"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// What linux/pkt_cls.h has and package nl lacks.
const (
	policeRate64      = 8
	policePacketRate  = 10
	policePacketBurst = 11

	filterInHardware   = 1 << 2
	actionSkipSoftware = 1 << 2
	largeDump          = 1 << 0

	actTrap      = 8
	actGotoChain = 2 << 28
	chainMask    = 1<<28 - 1
)

// ipVersion is how flower names the parts of one version of IP. A mask's attribute follows its key's.
type ipVersion struct {
	etherType           uint16
	source, destination int
	bytes               int
}

var (
	ipv4 = ipVersion{unix.ETH_P_IP, nl.TCA_FLOWER_KEY_IPV4_SRC, nl.TCA_FLOWER_KEY_IPV4_DST, net.IPv4len}
	ipv6 = ipVersion{unix.ETH_P_IPV6, nl.TCA_FLOWER_KEY_IPV6_SRC, nl.TCA_FLOWER_KEY_IPV6_DST, net.IPv6len}
)

func (m Match) version() ipVersion {
	if m.Source.Addr().Is4() {
		return ipv4
	}
	return ipv6
}

func (f Filter) protocol() uint16 {
	if f.Chain == 0 {
		return unix.ETH_P_ALL
	}
	return f.Match.version().etherType
}

// filterAddress says which filters a message is about. A zero priority, protocol or handle means any.
func filterAddress(link Link, chain uint32, priority, protocol uint16, handle uint32) []nl.NetlinkRequestData {
	return []nl.NetlinkRequestData{
		&nl.TcMsg{
			Ifindex: int32(link.Index), Parent: netlink.HANDLE_MIN_INGRESS, Handle: handle,
			Info: netlink.MakeHandle(priority, nl.Swap16(protocol)),
		},
		nl.NewRtAttr(unix.TCA_CHAIN, nl.Uint32Attr(chain)),
		nl.NewRtAttr(unix.TCA_KIND, nl.ZeroTerminated("flower")),
	}
}

func (f Filter) options(to Link) *nl.RtAttr {
	options := nl.NewRtAttr(unix.TCA_OPTIONS, nil)
	f.Match.encode(options)
	if f.HardwareOnly {
		options.AddRtAttr(nl.TCA_FLOWER_FLAGS, nl.Uint32Attr(nl.TCA_CLS_FLAGS_SKIP_SW))
	}
	actions, order := options.AddRtAttr(nl.TCA_FLOWER_ACT, nil), 1
	if f.Police != 0 {
		// If the index is missing the kernel makes an action of this, so let that one pass everything.
		reference := nl.TcPolice{Index: f.Police, Action: int32(netlink.TC_ACT_PIPE)}
		police := addAction(actions, order, "police").AddRtAttr(nl.TCA_ACT_OPTIONS, nil)
		police.AddRtAttr(nl.TCA_POLICE_TBF, reference.Serialize())
		police.AddRtAttr(nl.TCA_POLICE_RESULT, nl.Uint32Attr(uint32(netlink.TC_ACT_PIPE)))
		order++
	}
	if f.Verdict == Redirect {
		mirred := nl.TcMirred{Eaction: int32(netlink.TCA_EGRESS_REDIR), Ifindex: uint32(to.Index)}
		mirred.Action = int32(netlink.TC_ACT_STOLEN)
		addAction(actions, order, "mirred").AddRtAttr(nl.TCA_ACT_OPTIONS, nil).AddRtAttr(nl.TCA_MIRRED_PARMS, pack(mirred))
		return options
	}
	generic := nl.TcGen{Action: [...]int32{Drop: int32(netlink.TC_ACT_SHOT), Goto: actGotoChain | int32(f.Target), Trap: actTrap}[f.Verdict]}
	addAction(actions, order, "gact").AddRtAttr(nl.TCA_ACT_OPTIONS, nil).AddRtAttr(nl.TCA_GACT_PARMS, pack(generic))
	return options
}

func (m Match) encode(options *nl.RtAttr) {
	version := m.version()
	options.AddRtAttr(nl.TCA_FLOWER_KEY_ETH_TYPE, nl.BEUint16Attr(version.etherType))
	options.AddRtAttr(nl.TCA_FLOWER_KEY_IP_PROTO, nl.Uint8Attr(unix.IPPROTO_TCP))
	if m.Source.Bits() > 0 {
		options.AddRtAttr(version.source, m.Source.Addr().AsSlice())
		options.AddRtAttr(version.source+1, net.CIDRMask(m.Source.Bits(), 8*version.bytes))
	}
	if m.Destination.IsValid() {
		options.AddRtAttr(version.destination, m.Destination.AsSlice())
	}
	if m.SourcePort != 0 {
		options.AddRtAttr(nl.TCA_FLOWER_KEY_TCP_SRC, nl.BEUint16Attr(m.SourcePort))
	}
	if m.DestinationPort != 0 {
		options.AddRtAttr(nl.TCA_FLOWER_KEY_TCP_DST, nl.BEUint16Attr(m.DestinationPort))
	}
	if m.Flags.Mask != 0 {
		options.AddRtAttr(nl.TCA_FLOWER_KEY_TCP_FLAGS, nl.BEUint16Attr(m.Flags.Value))
		options.AddRtAttr(nl.TCA_FLOWER_KEY_TCP_FLAGS_MASK, nl.BEUint16Attr(m.Flags.Mask))
	}
}

func addAction(list *nl.RtAttr, order int, kind string) *nl.RtAttr {
	action := list.AddRtAttr(order, nil)
	action.AddRtAttr(nl.TCA_ACT_KIND, nl.ZeroTerminated(kind))
	return action
}

// policeTable returns a list of one police action, and that action.
func policeTable() (table, action *nl.RtAttr) {
	table = nl.NewRtAttr(nl.TCA_ACT_TAB, nil)
	return table, addAction(table, 1, "police")
}

func (p Police) encode(action *nl.RtAttr) {
	options := action.AddRtAttr(nl.TCA_ACT_OPTIONS, nil)
	bucket := nl.TcPolice{Index: p.Index, Action: int32(netlink.TC_ACT_SHOT)}
	if p.Packets {
		options.AddRtAttr(policePacketRate, nl.Uint64Attr(p.Rate))
		options.AddRtAttr(policePacketBurst, nl.Uint64Attr(p.burstTicks()))
	} else {
		bucket.Burst, bucket.Mtu = uint32(p.burstTicks()), largestPacket
		bucket.Rate = nl.TcRateSpec{Rate: uint32(min(p.Rate, math.MaxUint32)), CellLog: 8, Linklayer: nl.LINKLAYER_ETHERNET}
		options.AddRtAttr(policeRate64, nl.Uint64Attr(p.Rate))
		// The kernel demands a rate table, but reads it only to guess a link layer that was not given.
		options.AddRtAttr(nl.TCA_POLICE_RATE, make([]byte, 1024))
	}
	options.AddRtAttr(nl.TCA_POLICE_TBF, bucket.Serialize())
	options.AddRtAttr(nl.TCA_POLICE_RESULT, nl.Uint32Attr(uint32(netlink.TC_ACT_PIPE)))
	if p.HardwareOnly {
		action.AddRtAttr(nl.TCA_ACT_FLAGS, bitfield(actionSkipSoftware))
	}
}

// pack stands in for the Serialize of these types, which takes them for two bytes longer than they are.
func pack[T nl.TcGen | nl.TcMirred](parameters T) []byte {
	packed, _ := binary.Append(nil, binary.NativeEndian, parameters) // It cannot fail for a type of fixed size.
	return packed
}

func bitfield(bits uint32) []byte {
	return (&nl.Uint32Bitfield{Value: bits, Selector: bits}).Serialize()
}
