package eswitch

import (
	"fmt"
	"math"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/eswitch/tc"
)

// The limits of an mlx5 meter, in bytes. It counts a packet as 128 of them.
const (
	meterRate   = 255e9
	meterBurst  = math.MaxInt32
	meterPacket = 128
)

// leastByteBurst fits the largest packet that GRO makes. Police never passes one above its burst.
const leastByteBurst = 80 << 10

// newPolice rounds a rate up to what police can express, and so leaves the host's XDP to make it
// exact. It returns the zero Police for an unlimited rate, and with the reason for one out of reach.
func newPolice(index uint32, rate dataplane.Rate, packets bool) (police tc.Police, whyNot string) {
	if rate.Unlimited() {
		return tc.Police{}, ""
	}
	name, unit, burst := "bytes", 1.0, float64(max(rate.Burst, leastByteBurst))
	if packets {
		name, unit, burst = "connections", meterPacket, float64(max(rate.Burst, 1))
	}
	perSecond := math.Ceil(float64(rate.Amount) / rate.Period.Seconds())
	switch {
	case perSecond <= 0:
		return tc.Police{}, name + ": the card has no rate of zero"
	case perSecond*unit > meterRate || burst*unit > meterBurst:
		return tc.Police{}, name + ": the rate or the burst is more than the card can count"
	case burst > perSecond*float64(tc.LongestBurst):
		return tc.Police{}, fmt.Sprintf("%s: the card has no burst that takes over %d s to refill", name, tc.LongestBurst)
	}
	return tc.Police{Index: index, Packets: packets, Rate: uint64(perSecond), Burst: uint64(burst)}, ""
}
