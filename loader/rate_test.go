package loader

import (
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/dataplane"
)

var chatSYN = packet{from: chatIPv4, syn: true}

// sized is one of chat's packets, with this IP length.
func sized(start string, length int) packet {
	return packet{from: chatIPv4, payload: start + strings.Repeat("x", length-40-len(start))}
}

func TestOneConnectionAnHourIsWithinOnePercent(t *testing.T) {
	r := newRig(t, stateOf(chat(dataplane.Rates{Connections: hourly(1, 1)})))
	assert.Equal(t, 1, r.passed(chatSYN, 3))
	r.elapse(time.Hour * 99 / 100)
	assert.Equal(t, 0, r.passed(chatSYN, 3))
	r.elapse(time.Hour * 2 / 100)
	assert.Equal(t, 1, r.passed(chatSYN, 3))
}

func TestHundredGigabitsIsWithinOnePercent(t *testing.T) {
	const perSecond, packets = 100_000_000_000 / 8, 100
	r := newRig(t, stateOf(chat(dataplane.Rates{Bytes: dataplane.Rate{Amount: perSecond, Period: time.Second, Burst: 3600 * perSecond}})))
	r.elapse(-time.Minute) // In debt, so that only the packets move the bucket.
	for _, length := range []int{41, 42, 43, 64, 1500, 9000} {
		before := r.slot("chat").Bytes.FullAtTicks
		require.Equal(t, packets, r.passed(sized("", length), packets))
		seconds := float64(r.slot("chat").Bytes.FullAtTicks-before) / float64(ticksPerNs) / 1e9
		assert.InEpsilon(t, perSecond, float64(packets*length)/seconds, 0.01, "%d bytes", length)
	}
}

func TestPacketLargerThanTheBurstPassesAFullBucketAndLeavesDebt(t *testing.T) {
	r := newRig(t, stateOf(chat(dataplane.Rates{Bytes: hourly(1000, 100)})))
	assert.Equal(t, 1, r.passed(sized("", 1000), 2))
	r.elapse(50 * time.Minute)
	assert.Equal(t, 0, r.passed(sized("", 41), 1))
	r.elapse(11 * time.Minute)
	assert.Equal(t, 1, r.passed(sized("", 1000), 2))
}

func TestDroppedPacketCostsNothingInAnyBucket(t *testing.T) {
	r := newRig(t, stateOf(chat(dataplane.Rates{Requests: hourly(1, 2), Bytes: hourly(100, 300)})))
	assert.Equal(t, 1, r.passed(sized(request, 100), 1))
	assert.Equal(t, 0, r.passed(sized(request, 250), 5))
	assert.Equal(t, 1, r.passed(sized(request, 100), 5))
	assert.Equal(t, 1, r.passed(sized("", 100), 2))
	assert.Equal(t, dataplane.Counts{
		dataplane.Pass:         {Packets: 3, Bytes: 300},
		dataplane.DropRequests: {Packets: 4, Bytes: 400},
		dataplane.DropBytes:    {Packets: 6, Bytes: 1350},
	}, r.status().Tenants["chat"])
}

func TestEveryCPUAtOncePassesExactlyTheBurst(t *testing.T) {
	const each = 250_000
	cpus := min(max(runtime.NumCPU(), 2), 8)
	burst := int64(cpus * each / 2)
	r := newRig(t, stateOf(chat(dataplane.Rates{Connections: hourly(60, burst)})))
	var senders sync.WaitGroup
	for range cpus {
		senders.Go(func() {
			_, err := r.maps.program.Run(&ebpf.RunOptions{Data: chatSYN.frame(), Repeat: each})
			assert.NoError(t, err)
		})
	}
	senders.Wait()
	counts := r.status().Tenants["chat"]
	assert.EqualValues(t, burst, counts[dataplane.Pass].Packets)
	assert.GreaterOrEqual(t, counts.Dropped().Packets, uint64(burst), "a run that a signal interrupts is repeated")
}

func TestShortBurstIsJudgedByTheFineClock(t *testing.T) {
	r := newRig(t, stateOf(chat(dataplane.Rates{Connections: dataplane.Rate{Amount: 10_000_000, Period: time.Second, Burst: 1}})))
	assert.Equal(t, 100, r.passed(chatSYN, 100), "a system call takes longer than the refill")
}

func TestRateChangeKeepsTheLevel(t *testing.T) {
	for name, c := range map[string]struct {
		used int
		to   dataplane.Rate
		left int
	}{
		"faster":           {6, hourly(60, 10), 4},
		"slower":           {6, hourly(1, 10), 4},
		"larger burst":     {6, hourly(10, 50), 4},
		"smaller burst":    {6, hourly(10, 2), 2},
		"full stays full":  {0, hourly(10, 50), 50},
		"nothing allowed":  {6, hourly(0, 0), 0},
		"no longer capped": {10, dataplane.Rate{}, 100},
	} {
		t.Run(name, func(t *testing.T) {
			limited := func(rate dataplane.Rate) dataplane.State {
				state := stateOf(chat(dataplane.Rates{Connections: rate}))
				state.Unknown.Connections = rate
				return state
			}
			r := newRig(t, limited(hourly(10, 10)))
			unknownSYN := packet{from: nobodyIPv4, syn: true}
			r.passed(chatSYN, c.used)
			r.passed(unknownSYN, c.used)
			require.NoError(t, r.Apply(limited(c.to)))
			assert.Equal(t, c.left, r.passed(chatSYN, 100))
			assert.Equal(t, c.left, r.passed(unknownSYN, 100))
		})
	}
}

func unknownRig(t *testing.T, observe bool) *rig {
	state := stateOf()
	state.Unknown.Connections, state.ObserveUnknown, state.Proxies = hourly(1, 3), observe, prefixes("10.0.0.0/28")
	return newRig(t, state)
}

func TestEachUnknownSourceHasItsOwnBucket(t *testing.T) {
	r := unknownRig(t, false)
	for _, c := range []struct {
		from   string
		passed int
	}{
		{"198.51.100.7", 3}, {"198.51.100.8", 3},
		{"2001:db8:9:1::1", 3}, {"2001:db8:9:1::2", 0}, {"2001:db8:9:2::1", 3},
		{"10.0.0.3", 5}, // a proxy
	} {
		assert.Equal(t, c.passed, r.passed(packet{from: netip.MustParseAddr(c.from), syn: true}, 5), c.from)
	}
	assert.EqualValues(t, 13, r.status().Unknown[dataplane.DropConnections].Packets)
}

func TestObservedUnknownSourcesAreOnlyCounted(t *testing.T) {
	r := unknownRig(t, true)
	assert.Equal(t, 5, r.passed(packet{from: nobodyIPv4, syn: true}, 5))
	assert.EqualValues(t, 2, r.status().Unknown[dataplane.DropConnections].Packets)
}

func TestFloodOfNewSourcesStarvesNobodyAndFreesNoHeavySender(t *testing.T) {
	r := unknownRig(t, false)
	heavy := packet{from: nobodyIPv4, syn: true}
	require.Equal(t, 3, r.passed(heavy, 5))

	const flood = 500_000 // several times what the cache holds
	_, err := scatterOver(t, r.maps.program, 1<<24).Run(&ebpf.RunOptions{Data: chatSYN.frame(), Repeat: flood})
	require.NoError(t, err)
	require.Greater(t, r.status().Unknown[dataplane.Pass].Packets, uint64(flood*9/10))

	for i := range byte(200) {
		require.Equal(t, 3, r.passed(packet{from: netip.AddrFrom4([4]byte{203, 0, 113, i}), syn: true}, 3))
	}
	assert.Zero(t, r.passed(heavy, 1))
}
