package quota

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// saturate has tenants ask for all they can get, in requests of their own size. It returns the
// tokens that each gets in a minute, once the bursts are spent.
func (r *rig) saturate(sizes map[string]Tokens) map[string]float64 {
	const warmUp, minutes = time.Minute, 15
	got := map[string]float64{}
	for start := r.now; r.now.Sub(start) < warmUp+minutes*time.Minute; r.pass(4 * time.Millisecond) {
		for name, size := range sizes {
			for d := r.as(name).ask(reserving(size)); d.Reservation != (ID{}); d = r.ask(reserving(size)) {
				if r.settle(d.Reservation, size); r.now.Sub(start) >= warmUp {
					got[name] += float64(size) / minutes
				}
			}
		}
	}
	return got
}

func manyTenants(n int) string {
	var names strings.Builder
	for i := range n {
		fmt.Fprintf(&names, "t%d: {}, ", i)
	}
	return names.String()
}

func TestSaturatingTenantsGetTheRateByWeight(t *testing.T) {
	for _, idle := range []string{"", ", idle: {weight: 4}", ", idle: {weight: 400}"} {
		for _, sizes := range [][2]Tokens{{500, 500}, {500, 4000}, {4000, 500}, {4000, 4000}} {
			pool := newPool(t, "limits: {tokens: {rate: 120k/m, burst: 10k}}", "heavy: {weight: 3}, light: {}"+idle)
			got := pool.saturate(map[string]Tokens{"heavy": sizes[0], "light": sizes[1]})
			require.InEpsilon(t, 3, got["heavy"]/got["light"], 0.05, "%v%s", sizes, idle)
			require.InEpsilon(t, 120_000, got["heavy"]+got["light"], 0.02, "%v%s", sizes, idle)
		}
	}
}

func TestLoneTenantOfAThousandGetsThePoolsRate(t *testing.T) {
	pool := newPool(t, "limits: {tokens: {rate: 1M/m, burst: 200k}}", manyTenants(1000))
	require.InEpsilon(t, 1e6, pool.saturate(map[string]Tokens{"t0": 5000})["t0"], 0.01)
}

func TestPromiseTenantThatWakesFindsItsBurstUntouched(t *testing.T) {
	pool := newPool(t, "limits: {tokens: 60k/m}", "noisy: {}, quiet: {}")
	require.InEpsilon(t, 60_000, pool.saturate(map[string]Tokens{"noisy": 500})["noisy"], 0.01)
	pool.engine.Report(pool.now, pool.tenant, "", Target{Way: Way{Pool: pool.plan.Pools[0]}}, Usage{Input: 1e6}, false)
	pool.as("quiet").admitted(30_000)
	require.Equal(t, 2*time.Second, pool.refused(1000, "tokens"))
}

func TestStaticSharesAreNotLent(t *testing.T) {
	pool := newPool(t, "limits: {tokens: 60k/m, concurrency: 4}, sharing: static", "busy: {}, idle: {}")
	require.InEpsilon(t, 30_000, pool.saturate(map[string]Tokens{"busy": 500})["busy"], 0.01)
	pool.pass(time.Minute)
	pool.admitted(1)
	pool.admitted(1)
	pool.refused(1, "concurrency")
}

func TestOverflowGoesToTheHighestPriority(t *testing.T) {
	pool := newPool(t, "limits: {tokens: 90k/m}", "live: {priority: realtime, max_wait: 0s}, bulk: {priority: batch, max_wait: 0s}, idle: {}")
	got := pool.saturate(map[string]Tokens{"live": 100, "bulk": 100})
	require.InEpsilon(t, 60_000, got["live"], 0.01)
	require.InEpsilon(t, 30_000, got["bulk"], 0.01)
}

func TestRequestsLargerThanTheirSharesCannotOversellThePool(t *testing.T) {
	pool := newPool(t, "limits: {tokens: 1000/m}", manyTenants(200))
	admitted := 0
	for i := range 200 {
		if pool.as(fmt.Sprint("t", i)).ask(reserving(100)).Reservation != (ID{}) {
			admitted++
		}
	}
	require.Equal(t, 10, admitted)
}

func TestFactorScalesTheRateAndTheSlots(t *testing.T) {
	pool := newPool(t, "limits: {tokens: 60k/m, concurrency: 4}", "chat: {}")
	pool.plan.Pools[0].SetFactor(pool.now, 0.5)
	require.InEpsilon(t, 30_000, pool.saturate(map[string]Tokens{"chat": 500})["chat"], 0.01)
	pool.pass(time.Minute)
	pool.admitted(1)
	pool.admitted(1)
	pool.refused(1, "concurrency")
}
