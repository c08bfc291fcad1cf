package loader

import (
	"log/slog"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/testenv/need"
)

const (
	xdpDrop, xdpPass = 1, 2
	port             = 8443
	request          = "POST /v1/chat/completions HTTP/1.1\r\n"
)

var (
	chatIPv4, chatIPv6 = netip.MustParseAddr("10.1.0.5"), netip.MustParseAddr("2001:db8:1::5")
	nobodyIPv4         = netip.MustParseAddr("198.51.100.7")
)

// rig runs the real program on frames that reach no wire.
type rig struct {
	*XDP
	t testing.TB
}

func testOptions(t testing.TB) Options {
	need.Root(t)
	pin := t.TempDir()
	t.Cleanup(func() { require.NoError(t, Detach(pin)) })
	return Options{Pin: pin, MaxTenants: 16, Logger: slog.New(slog.DiscardHandler)}
}

func openRig(t testing.TB, opts Options, state dataplane.State) *rig {
	t.Helper()
	x, err := Open(opts, state)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, x.Close()) })
	return &rig{x, t}
}

func newRig(t testing.TB, state dataplane.State) *rig {
	t.Helper()
	return openRig(t, testOptions(t), state)
}

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

func stateOf(tenants ...dataplane.Tenant) dataplane.State {
	return dataplane.State{Ports: []uint16{port}, Tenants: tenants}
}

func chat(rates dataplane.Rates) dataplane.Tenant {
	return dataplane.Tenant{Name: "chat", Sources: prefixes("10.1.0.0/16", "2001:db8:1::/48"), Rates: rates}
}

func hourly(amount, burst int64) dataplane.Rate {
	return dataplane.Rate{Amount: amount, Period: time.Hour, Burst: burst}
}

// heldRig drops every SYN and payload that it finds to be chat's.
func heldRig(t testing.TB) *rig {
	r := newRig(t, stateOf(chat(dataplane.Rates{})))
	require.NoError(t, r.Hold("chat", time.Hour))
	return r
}

func (r *rig) passes(frame []byte) bool {
	r.t.Helper()
	action, err := r.maps.program.Run(&ebpf.RunOptions{Data: frame})
	require.NoError(r.t, err)
	require.Contains(r.t, []uint32{xdpDrop, xdpPass}, action)
	return action == xdpPass
}

// passed sends the packet n times, and returns how often it passed.
func (r *rig) passed(p packet, n int) (count int) {
	r.t.Helper()
	frame := p.frame()
	for range n {
		if r.passes(frame) {
			count++
		}
	}
	return count
}

func (r *rig) status() dataplane.Status {
	r.t.Helper()
	status, err := r.Status()
	require.NoError(r.t, err)
	return status
}

func (r *rig) slot(name string) *bpfSlot { return &r.maps.slots[r.tenants.byName[name].owner.Slot] }

// elapse moves chat's buckets back, which is the same as moving the clock on.
func (r *rig) elapse(d time.Duration) {
	for _, bucket := range r.slot("chat").buckets() {
		atomic.AddUint64(&bucket.FullAtTicks, -uint64(d)*ticksPerNs)
	}
}

// packet describes a frame. With nothing but a source it is a bare ACK to the protected port.
type packet struct {
	from          netip.Addr
	fromPort      uint16
	toOtherPort   bool
	syn, fin, rst bool
	udp           bool
	sequence      uint32
	payload       string

	vlans         int
	options       int // words of IPv4 options, or IPv6 extension headers
	fragment      uint16
	moreFragments bool
}

func (p packet) flow() dataplane.Flow {
	server, serverPort := netip.MustParseAddr("192.0.2.1"), uint16(port)
	if p.from.Is6() {
		server = netip.MustParseAddr("2001:db8::1")
	}
	if p.toOtherPort {
		serverPort++
	}
	return dataplane.Flow{Client: netip.AddrPortFrom(p.from, p.fromPort), Server: netip.AddrPortFrom(server, serverPort)}
}

func (p packet) frame() []byte {
	flow := p.flow()
	protocol := layers.IPProtocolTCP
	var transport gopacket.SerializableLayer = &layers.TCP{
		SrcPort: layers.TCPPort(p.fromPort), DstPort: layers.TCPPort(flow.Server.Port()),
		Seq: p.sequence, SYN: p.syn, ACK: !p.syn, FIN: p.fin, RST: p.rst,
	}
	if p.udp {
		protocol = layers.IPProtocolUDP
		transport = &layers.UDP{SrcPort: layers.UDPPort(p.fromPort), DstPort: layers.UDPPort(flow.Server.Port())}
	}
	stack, etherType := p.ipv4(protocol), layers.EthernetTypeIPv4
	if p.from.Is6() {
		stack, etherType = p.ipv6(protocol), layers.EthernetTypeIPv6
	}
	for i := range p.vlans {
		stack = append([]gopacket.SerializableLayer{&layers.Dot1Q{VLANIdentifier: 7, Type: etherType}}, stack...)
		etherType = []layers.EthernetType{layers.EthernetTypeDot1Q, layers.EthernetTypeQinQ}[i%2]
	}
	mac := make([]byte, 6)
	stack = append([]gopacket.SerializableLayer{&layers.Ethernet{SrcMAC: mac, DstMAC: mac, EthernetType: etherType}}, stack...)
	buffer := gopacket.NewSerializeBuffer()
	stack = append(stack, transport, gopacket.Payload(p.payload))
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, stack...); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}

func (p packet) ipv4(protocol layers.IPProtocol) []gopacket.SerializableLayer {
	ip := &layers.IPv4{
		Version: 4, TTL: 64, Protocol: protocol, FragOffset: p.fragment,
		SrcIP: p.from.AsSlice(), DstIP: p.flow().Server.Addr().AsSlice(),
	}
	if p.moreFragments {
		ip.Flags = layers.IPv4MoreFragments
	}
	for range 4 * p.options {
		ip.Options = append(ip.Options, layers.IPv4Option{OptionType: 1, OptionLength: 1}) // no-op
	}
	return []gopacket.SerializableLayer{ip}
}

func (p packet) ipv6(next layers.IPProtocol) (stack []gopacket.SerializableLayer) {
	prepend := func(layer gopacket.SerializableLayer, kind layers.IPProtocol) {
		stack, next = append([]gopacket.SerializableLayer{layer}, stack...), kind
	}
	for i := range p.options {
		const words = 64 // Long enough for a few to leave the first buffer.
		header := make(gopacket.Payload, 8*words)
		header[0], header[1] = byte(next), words-1
		prepend(header, []layers.IPProtocol{layers.IPProtocolIPv6Destination, layers.IPProtocolIPv6Routing}[i%2])
	}
	if p.fragment > 0 || p.moreFragments {
		prepend(&layers.IPv6Fragment{NextHeader: next, FragmentOffset: p.fragment, MoreFragments: p.moreFragments}, layers.IPProtocolIPv6Fragment)
	}
	prepend(&layers.IPv6{Version: 6, HopLimit: 64, NextHeader: next, SrcIP: p.from.AsSlice(), DstIP: p.flow().Server.Addr().AsSlice()}, 0)
	return stack
}
