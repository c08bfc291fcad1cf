package loader

import (
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/dataplane"
)

// bpf/bucket.h explains ticks and prices.
const (
	ticksPerNs   = uint64(bpfUnitUNIT_TICKS_PER_NS)
	pricePerTick = float64(bpfUnitUNIT_PRICE_PER_TICK)

	priceUnlimited = 0
	priceForbidden = math.MaxUint64

	// Above this price a fraction of a tick is noise. Without it no cost is rounded, so a burst of n admits n.
	wholeTickPrice = 4096 * pricePerTick

	// These bounds keep the program's sums from overflowing.
	maxEventPrice = 1<<64 - 1<<12 // 26 days
	maxBytePrice  = 1 << 50       // 2 minutes, in a packet of up to 512 KiB
	maxOwedTicks  = 1 << 61       // 2 years

	// minCoarseBurst is the shortest burst that the coarse clock, with steps of 1 to 10 ms, judges to 1%
	// on average. A shorter one could overflow between two steps, and so fall short of its rate.
	minCoarseBurst = uint64(500*time.Millisecond) * ticksPerNs
)

// clock is one reading of the two clocks that the program uses, in nanoseconds.
type clock struct{ fine, coarse uint64 }

func readClock() clock {
	read := func(id int32) uint64 {
		var now unix.Timespec
		_ = unix.ClockGettime(id, &now) // It fails only for an unknown clock.
		return uint64(now.Nano())
	}
	return clock{fine: read(unix.CLOCK_MONOTONIC), coarse: read(unix.CLOCK_MONOTONIC_COARSE)}
}

// ticks is the time as a slot with these flags sees it.
func (c clock) ticks(flags uint32) uint64 {
	if flags&uint32(bpfFlagFLAG_FINE_CLOCK) != 0 {
		return c.fine * ticksPerNs
	}
	return c.coarse * ticksPerNs
}

// compileRates gives the rates by meter, and the flag for the clock that they need.
func compileRates(rates dataplane.Rates) (compiled [bpfMeterMETERS]bpfRate, flags uint32) {
	compiled[bpfMeterMETER_BYTES] = compileRate(rates.Bytes, maxBytePrice)
	compiled[bpfMeterMETER_REQUESTS] = compileRate(rates.Requests, maxEventPrice)
	compiled[bpfMeterMETER_CONNECTIONS] = compileRate(rates.Connections, maxEventPrice)
	for _, rate := range compiled {
		if rate.refills() && rate.BurstTicks < minCoarseBurst {
			flags = uint32(bpfFlagFLAG_FINE_CLOCK)
		}
	}
	return compiled, flags
}

func compileRate(rate dataplane.Rate, maxPrice float64) bpfRate {
	switch {
	case rate.Unlimited():
		return bpfRate{Price: priceUnlimited}
	case rate.Amount <= 0:
		return bpfRate{Price: priceForbidden}
	}
	price := float64(rate.Period) * float64(ticksPerNs) * pricePerTick / float64(rate.Amount)
	price = min(max(math.Round(price), 1), maxPrice)
	if price > wholeTickPrice {
		price = math.Round(price/pricePerTick) * pricePerTick
	}
	burst := math.Ceil(float64(max(rate.Burst, 0)) * price / pricePerTick)
	return bpfRate{Price: uint64(price), BurstTicks: uint64(min(burst, maxOwedTicks))}
}

func (r bpfRate) refills() bool { return r.Price != priceUnlimited && r.Price != priceForbidden }

func storeRate(rate *bpfRate, value bpfRate) {
	atomic.StoreUint64(&rate.BurstTicks, value.BurstTicks)
	atomic.StoreUint64(&rate.Price, value.Price)
}

// rateChange moves buckets from one rate to another, each with its own clock's present.
type rateChange struct {
	from, to       bpfRate
	fromNow, toNow uint64
}

// keepLevel leaves a bucket with as many tokens as it had, up to the new burst. A full one stays full.
func (c rateChange) keepLevel(fullAt *uint64) {
	for {
		old := atomic.LoadUint64(fullAt)
		var owed float64
		if was := int64(old - c.fromNow); was > 0 && c.from.refills() && c.to.refills() {
			level := (float64(c.from.BurstTicks) - float64(was)) * float64(c.to.Price) / float64(c.from.Price)
			owed = min(max(float64(c.to.BurstTicks)-level, 0), maxOwedTicks)
		}
		if atomic.CompareAndSwapUint64(fullAt, old, c.toNow+uint64(owed)) {
			return
		}
	}
}
