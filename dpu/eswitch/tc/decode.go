package tc

import (
	"encoding/binary"
	"iter"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// attributes is a run of netlink attributes. One that is missing or cut short reads as zeros.
type attributes []byte

func (a attributes) all() iter.Seq2[int, attributes] {
	return func(yield func(int, attributes) bool) {
		for rest := a; len(rest) >= unix.SizeofRtAttr; {
			length := int(binary.NativeEndian.Uint16(rest))
			if length < unix.SizeofRtAttr || length > len(rest) {
				return
			}
			if !yield(int(binary.NativeEndian.Uint16(rest[2:])&nl.NLA_TYPE_MASK), rest[unix.SizeofRtAttr:length]) {
				return
			}
			rest = rest[min((length+3)&^3, len(rest)):]
		}
	}
}

func (a attributes) get(kind int) attributes {
	for k, value := range a.all() {
		if k == kind {
			return value
		}
	}
	return nil
}

func (a attributes) sized(kind, size int) []byte {
	if value := a.get(kind); len(value) >= size {
		return value[:size]
	}
	return make([]byte, size)
}

func (a attributes) bigEndian16(kind int) uint16 { return binary.BigEndian.Uint16(a.sized(kind, 2)) }
func (a attributes) uint32(kind int) uint32      { return binary.NativeEndian.Uint32(a.sized(kind, 4)) }
func (a attributes) uint64(kind int) uint64      { return binary.NativeEndian.Uint64(a.sized(kind, 8)) }

func unpack[T nl.TcGen | nl.TcMirred](packed []byte) (parameters T) {
	_, _ = binary.Decode(packed, binary.NativeEndian, &parameters) // What is cut short stays zero.
	return parameters
}

// decodeFilter reports false for what is not a flower filter, such as the heading of a priority.
func decodeFilter(message []byte) (f InstalledFilter, ok bool) {
	if len(message) < nl.SizeofTcMsg {
		return f, false
	}
	header, body := nl.DeserializeTcMsg(message), attributes(message[nl.SizeofTcMsg:])
	options := body.get(unix.TCA_OPTIONS)
	flags := options.uint32(nl.TCA_FLOWER_FLAGS)
	f.Handle, f.Chain, f.Priority = header.Handle, body.uint32(unix.TCA_CHAIN), uint16(header.Info>>16)
	f.HardwareOnly, f.InHardware = flags&nl.TCA_CLS_FLAGS_SKIP_SW != 0, flags&filterInHardware != 0
	f.Match = decodeMatch(options)
	for _, action := range options.get(nl.TCA_FLOWER_ACT).all() {
		f.decodeAction(action)
	}
	return f, f.Handle != 0 && unix.ByteSliceToString(body.get(unix.TCA_KIND)) == "flower"
}

func decodeMatch(options attributes) Match {
	version := ipv6
	if options.bigEndian16(nl.TCA_FLOWER_KEY_ETH_TYPE) == ipv4.etherType {
		version = ipv4
	}
	source, _ := netip.AddrFromSlice(options.sized(version.source, version.bytes))
	bits, _ := net.IPMask(options.get(version.source + 1)).Size()
	destination, _ := netip.AddrFromSlice(options.get(version.destination))
	return Match{
		Source: netip.PrefixFrom(source, bits), SourcePort: options.bigEndian16(nl.TCA_FLOWER_KEY_TCP_SRC),
		Destination: destination, DestinationPort: options.bigEndian16(nl.TCA_FLOWER_KEY_TCP_DST),
		Flags: Flags{options.bigEndian16(nl.TCA_FLOWER_KEY_TCP_FLAGS), options.bigEndian16(nl.TCA_FLOWER_KEY_TCP_FLAGS_MASK)},
	}
}

func (f *InstalledFilter) decodeAction(action attributes) {
	options := action.get(nl.TCA_ACT_OPTIONS)
	f.Stats = decodeStats(action)
	switch unix.ByteSliceToString(action.get(nl.TCA_ACT_KIND)) {
	case "police":
		f.Police = decodePolice(action).Index
	case "mirred":
		f.Verdict = Redirect
		f.RedirectsTo = int(unpack[nl.TcMirred](options.get(nl.TCA_MIRRED_PARMS)).Ifindex)
	case "gact":
		switch control := unpack[nl.TcGen](options.get(nl.TCA_GACT_PARMS)).Action; {
		case control == int32(netlink.TC_ACT_SHOT):
			f.Verdict = Drop
		case control == actTrap:
			f.Verdict = Trap
		case control&^chainMask == actGotoChain:
			f.Verdict, f.Target = Goto, uint32(control&chainMask)
		}
	}
}

func decodePolice(action attributes) InstalledPolice {
	options := action.get(nl.TCA_ACT_OPTIONS)
	bucket := nl.DeserializeTcPolice(options.sized(nl.TCA_POLICE_TBF, nl.SizeofTcPolice))
	p := Police{
		Index: bucket.Index, Rate: max(uint64(bucket.Rate.Rate), options.uint64(policeRate64)),
		HardwareOnly: action.uint32(nl.TCA_ACT_FLAGS)&actionSkipSoftware != 0,
	}
	ticks := uint64(bucket.Burst)
	if rate := options.uint64(policePacketRate); rate != 0 {
		p.Packets, p.Rate, ticks = true, rate, options.uint64(policePacketBurst)
	}
	p.Burst = ticks * p.Rate / ticksPerSecond
	return InstalledPolice{p, decodeStats(action)}
}

func decodeStats(action attributes) (s Stats) {
	previous := 0
	for kind, value := range action.get(nl.TCA_ACT_STATS).all() {
		switch {
		case kind == nl.TCA_STATS_BASIC && len(value) >= 12:
			s.Bytes, s.Packets = binary.NativeEndian.Uint64(value), uint64(binary.NativeEndian.Uint32(value[8:]))
		case kind == nl.TCA_STATS_PKT64 && previous == nl.TCA_STATS_BASIC && len(value) >= 8:
			s.Packets = binary.NativeEndian.Uint64(value)
		case kind == nl.TCA_STATS_QUEUE && len(value) >= 12:
			s.Drops = uint64(binary.NativeEndian.Uint32(value[8:]))
		}
		previous = kind
	}
	return s
}
