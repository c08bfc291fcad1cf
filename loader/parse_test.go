package loader

import (
	"encoding/binary"
	"net/netip"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/dataplane"
)

func TestTagsOptionsAndExtensionsDoNotChangeTheVerdict(t *testing.T) {
	r := newRig(t, stateOf(chat(dataplane.Rates{Requests: hourly(0, 0)})))
	for _, from := range []netip.Addr{chatIPv4, chatIPv6} {
		for vlans := range 3 {
			for _, options := range []int{0, 1, 2, 10} {
				for _, body := range []int{0, 9000} { // The large one takes several buffers.
					p := packet{from: from, vlans: vlans, options: options, payload: request + strings.Repeat("x", body)}
					assert.Zero(t, r.passed(p, 1), "%s, %d tags, %d options", from, vlans, options)
					p.toOtherPort = true
					assert.Equal(t, 1, r.passed(p, 1))
					p.toOtherPort, p.payload = false, p.payload[1:]
					assert.Equal(t, 1, r.passed(p, 1))
				}
			}
		}
	}
	assert.Zero(t, r.status().Malformed)
}

func TestHoldDropsOnlySYNsAndPayloads(t *testing.T) {
	r := heldRig(t)
	for _, c := range []struct {
		name string
		packet
		passes bool
	}{
		{"ACK, padded by Ethernet", packet{}, true},
		{"FIN", packet{fin: true}, true},
		{"RST", packet{rst: true}, true},
		{"empty datagram", packet{udp: true}, true},
		{"later fragment that looks like a protected port", packet{fragment: 1, payload: request}, true},
		{"SYN", packet{syn: true}, false},
		{"one byte", packet{payload: "x"}, false},
		{"FIN with a payload", packet{fin: true, payload: "x"}, false},
		{"datagram", packet{udp: true, payload: "x"}, false},
		{"first fragment, with the payload in the next", packet{moreFragments: true}, false},
	} {
		for _, c.from = range []netip.Addr{chatIPv4, chatIPv6} {
			assert.Equal(t, c.passes, r.passes(c.frame()), "%s from %s", c.name, c.from)
		}
	}
}

const ipv4Length = 16 // where a frame states it

func TestHeaderSplitOverFragmentsIsStillJudged(t *testing.T) {
	frame := packet{from: chatIPv4, moreFragments: true}.frame()
	binary.BigEndian.PutUint16(frame[ipv4Length:], 20+8)
	assert.False(t, heldRig(t).passes(frame))
}

func TestSegmentThatStatesNoLengthIsChargedByItsFrame(t *testing.T) {
	r := heldRig(t)
	frame := packet{from: chatIPv4, payload: strings.Repeat("x", 5000)}.frame()
	binary.BigEndian.PutUint16(frame[ipv4Length:], 0)
	assert.False(t, r.passes(frame))
	assert.EqualValues(t, 5040, r.status().Tenants["chat"][dataplane.DropHold].Bytes)
}

func TestTruncatedFramesPassAndAreCounted(t *testing.T) {
	r := heldRig(t)
	frame := packet{from: chatIPv4, options: 2, payload: request}.frame()
	for size := 14; size < len(frame); size++ {
		assert.True(t, r.passes(frame[:size]), "%d bytes", size)
	}
	assert.EqualValues(t, len(frame)-14, r.status().Malformed.Packets)
}

func TestEachMethodStartsARequest(t *testing.T) {
	r := newRig(t, stateOf(chat(dataplane.Rates{Requests: hourly(0, 0)})))
	for method := range strings.FieldsSeq("GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE") {
		assert.Zero(t, r.passed(packet{from: chatIPv4, payload: method + " / HTTP/1.1"}, 1), method)
		assert.Equal(t, 1, r.passed(packet{from: chatIPv4, payload: method + "S / HTTP/1.1"}, 1), method)
	}
}

// heldPerGopacket is gopacket's view of whether a held tenant's frame must be dropped. It is sure
// only of whole, unfragmented TCP in the plainest stacks, where both parsers have the same rules.
func heldPerGopacket(frame []byte) (drop, sure bool) {
	decoded := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
	var source netip.Addr
	for i, layer := range decoded.Layers() {
		switch layer := layer.(type) {
		case *layers.Ethernet:
			sure = i == 0
		case *layers.Dot1Q:
			sure = i <= 2 && !source.IsValid()
		case *layers.IPv4:
			sure = !source.IsValid() && layer.Version == 4 && isType(decoded.Layers()[i-1], layers.EthernetTypeIPv4)
			source, _ = netip.AddrFromSlice(layer.SrcIP)
		case *layers.IPv6:
			sure = !source.IsValid() && layer.Version == 6 && layer.HopByHop == nil && isType(decoded.Layers()[i-1], layers.EthernetTypeIPv6)
			source, _ = netip.AddrFromSlice(layer.SrcIP)
		case *layers.IPv6Destination:
			sure = source.Is6() && i < 12
		case *layers.TCP:
			isChat := chat(dataplane.Rates{}).Sources[family(netip.PrefixFrom(source, 0))].Contains(source)
			return isChat && layer.DstPort == port && (layer.SYN || len(layer.Payload) > 0),
				source.IsValid() && decoded.ErrorLayer() == nil && !decoded.Metadata().Truncated
		default:
			sure = false
		}
		if !sure {
			break
		}
	}
	return false, false
}

func isType(link gopacket.Layer, want layers.EthernetType) bool {
	header := link.LayerContents()
	return layers.EthernetType(binary.BigEndian.Uint16(header[len(header)-2:])) == want
}

func FuzzParserAgreesWithGopacket(f *testing.F) {
	r := heldRig(f)
	for _, from := range []netip.Addr{chatIPv4, chatIPv6, nobodyIPv4} {
		for _, p := range []packet{{}, {syn: true, vlans: 2}, {payload: request, options: 1}, {payload: "x", toOtherPort: true}} {
			p.from = from
			_, sure := heldPerGopacket(p.frame())
			require.True(f, sure, "the seeds must reach the comparison")
			f.Add(p.frame())
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if len(frame) < 14 || len(frame) > 16<<10 {
			t.Skip("the kernel runs no such frame")
		}
		passes := (&rig{r.XDP, t}).passes(frame)
		if drop, sure := heldPerGopacket(frame); sure {
			require.Equal(t, drop, !passes)
		}
	})
}
