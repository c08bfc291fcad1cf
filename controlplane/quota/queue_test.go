package quota

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/policy"
)

func newWaiter(t *testing.T, settings string) *rig {
	r := &rig{t: t}
	r.load("tenants: {chat: {" + settings + "}}")
	return r
}

func TestWaitingSmoothsABurstAndRefusesOnArrivalWhatCannotMakeIt(t *testing.T) {
	chat := newWaiter(t, "max_wait: 2s, limits: {requests: {rate: 1/s, burst: 1}}")
	chat.admitted(1)
	second, third := chat.queued(1), chat.queued(1)
	require.Equal(t, 3*time.Second, chat.refused(1, "requests"))
	chat.happens(time.Second - 1)
	chat.happens(1, granted(second))
	chat.happens(time.Second, granted(third))
}

func TestSmallRequestDoesNotOvertakeALargeOne(t *testing.T) {
	chat := newWaiter(t, "max_wait: 60s, limits: {tokens: 600/m}")
	first := chat.admitted(500)
	large, small := chat.queued(500), chat.queued(10)
	chat.settle(first, 0)
	chat.happens(0, granted(large), granted(small))
}

func TestTenantsOwnRealtimeRequestGoesBeforeItsBatch(t *testing.T) {
	chat := newWaiter(t, "priority: realtime, limits: {concurrency: 1}")
	running := chat.admitted(1)
	chat.ask(Request{Priority: policy.Batch})
	live := chat.queued(1)
	chat.settle(running, 1)
	chat.happens(0, granted(live))
}

func TestRequestThatLeavesTheQueueCostsNothing(t *testing.T) {
	chat := newWaiter(t, "max_wait: 5s, limits: {tokens: 100/h, concurrency: 1}")
	running := chat.admitted(10)
	gone, late := chat.queued(10), chat.queued(10)
	require.True(t, chat.settle(gone, 0))
	chat.happens(5*time.Second, Event{Kind: TimedOut, Reservation: late})
	chat.settle(running, 10)
	chat.hasTokens(90)
	require.Zero(t, chat.tenant.queued)
}

func TestReloadReachesRequestsThatWait(t *testing.T) {
	chat := newWaiter(t, "max_wait: 20s, limits: {concurrency: 1}")
	chat.admitted(1)
	second, third := chat.queued(1), chat.queued(1)
	chat.reload("{concurrency: 2}")
	chat.happens(0, granted(second))
	chat.reload("{concurrency: 0}")
	chat.happens(0, Event{Kind: TimedOut, Reservation: third})
}

func TestPromiseRequestWithinItsShareWaitsForABorrowedSlot(t *testing.T) {
	pool := newPool(t, "limits: {concurrency: 4}", "noisy: {priority: realtime}, quiet: {}")
	var borrowed []ID
	for range 4 {
		borrowed = append(borrowed, pool.admitted(1))
	}
	pool.queued(1)
	first, second := pool.as("quiet").queued(1), pool.queued(1)
	pool.refused(1, "concurrency")
	pool.happens(time.Second)
	pool.settle(borrowed[0], 1)
	pool.settle(borrowed[1], 1)
	pool.happens(0, granted(first), granted(second))
}

func TestOneSlotGoesRoundByWeight(t *testing.T) {
	pool := newPool(t, "limits: {concurrency: 1}", "heavy: {weight: 3, max_wait: 60s}, light: {max_wait: 60s}")
	running := pool.admitted(1)
	owners, served := map[ID]string{}, map[string]int{}
	for range 100 {
		owners[pool.as("heavy").queued(1)], owners[pool.as("light").queued(1)] = "heavy", "light"
	}
	for range 100 {
		pool.settle(running, 1)
		running = pool.pass(0)[0].Reservation
		served[owners[running]]++
	}
	require.InDelta(t, 75, served["heavy"], 2)
}

func TestRealtimePreemptsTheYoungestBatchRequestAboveItsShare(t *testing.T) {
	pool := newPool(t, "limits: {concurrency: 6}, preempt: true", "greedy: {priority: batch}, modest: {priority: batch}, live: {priority: realtime}")
	var greedy []ID
	for range 4 {
		greedy = append(greedy, pool.admitted(1))
	}
	pool.as("modest").admitted(1)
	pool.admitted(1)
	pool.as("greedy").queued(1)

	for _, victim := range []ID{greedy[3], greedy[2]} {
		live := pool.as("live").queued(1)
		pool.happens(0, Event{Kind: Preempted, Reservation: victim}, granted(live))
		require.True(t, pool.settle(victim, 1))
	}
	pool.queued(1)
	pool.happens(time.Second) // Everybody is now within its share.
}
