package api

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/controlplane/api/weirv1"
)

var asChat, asOther = &weirv1.AdmitRequest{Tenant: "chat"}, &weirv1.AdmitRequest{Tenant: "other"}

// fullPool has one slot, which other holds until free is called.
func fullPool(t *testing.T) (f *fixture, free func()) {
	f = fixtureWith(t, `
pools: {main: {limits: {concurrency: 1}}}
tenants: {chat: {max_wait: 1m}, other: {weight: 1}}`)
	held := f.admit(asOther)
	require.True(t, held.Admitted)
	return f, func() {
		_, err := f.Settle(t.Context(), &weirv1.SettleRequest{Reservation: held.Reservation})
		assert.NoError(t, err)
	}
}

func (f *fixture) awaitQueued(n int64) {
	f.t.Helper()
	require.Eventually(f.t, func() bool { return f.traffic().Queued == n }, 10*time.Second, time.Millisecond)
}

// admitLater starts a unary Admit by chat, and returns once it is queued.
func (f *fixture) admitLater(ctx context.Context) (await func() (*weirv1.AdmitResponse, error)) {
	var response *weirv1.AdmitResponse
	done := make(chan error, 1)
	go func() {
		var err error
		response, err = f.Admit(ctx, asChat)
		done <- err
	}()
	f.awaitQueued(1)
	return func() (*weirv1.AdmitResponse, error) {
		err := <-done
		return response, err
	}
}

func next(t *testing.T, stream weirv1.Gateway_StreamClient) *weirv1.StreamResponse {
	t.Helper()
	response, err := stream.Recv()
	require.NoError(t, err)
	return response
}

func TestUnaryAdmitWaitsForItsTurn(t *testing.T) {
	f, free := fullPool(t)
	await := f.admitLater(t.Context())
	free()
	response, err := await()
	require.NoError(t, err)
	assert.True(t, response.Admitted)
}

func TestWaitersLeaveTheQueueWithTheirCallOrStream(t *testing.T) {
	f, free := fullPool(t)
	ctx, cancel := context.WithCancel(t.Context())
	f.admitLater(ctx)
	stream, err := f.Stream(ctx)
	require.NoError(t, err)
	require.NoError(t, stream.Send(&weirv1.StreamRequest{Calls: []*weirv1.Call{admitCall(1, asChat), admitCall(2, asChat)}}))
	f.awaitQueued(3)
	cancel()
	f.awaitQueued(0)
	free()
	assert.True(t, f.admit(asOther).Admitted)
}

func TestDrainSendsWaitersAway(t *testing.T) {
	f, _ := fullPool(t)
	await := f.admitLater(t.Context())
	f.server.Drain()
	_, err := await()
	assertCode(t, codes.Unavailable, err)
	assert.Zero(t, f.traffic().Queued)
}

func TestCapOnTheWaitEndsInARefusal(t *testing.T) {
	f, _ := fullPool(t)
	go func() {
		for t.Context().Err() == nil {
			f.elapsed.Add(int64(time.Millisecond))
			time.Sleep(time.Millisecond)
		}
	}()
	for _, ms := range []int64{0, 20} {
		start := f.elapsed.Load()
		refusal := f.admit(&weirv1.AdmitRequest{Tenant: "chat", MaxWaitMs: &ms}).GetRefusal()
		waited := time.Duration(f.elapsed.Load() - start)
		assert.GreaterOrEqual(t, waited.Milliseconds(), ms)
		assert.Less(t, waited, time.Second)
		assert.Equal(t, "main", refusal.GetPool())
		assert.Equal(t, "concurrency", refusal.GetLimit().GetResource())
		assert.Zero(t, f.traffic().Queued)
	}
}

func TestQueuedCallHoldsUpNoOtherAndOutlastsAHalfClose(t *testing.T) {
	f, free := fullPool(t)
	stream := f.stream()
	require.NoError(t, stream.Send(&weirv1.StreamRequest{Calls: []*weirv1.Call{admitCall(1, asChat), admitCall(2, asOther)}}))
	require.NoError(t, stream.CloseSend())
	first := next(t, stream).Results
	require.Len(t, first, 1)
	assert.EqualValues(t, 2, first[0].Id)

	free()
	late := next(t, stream).Results[0]
	assert.EqualValues(t, 1, late.Id)
	assert.True(t, late.GetAdmit().GetAdmitted())
	_, err := stream.Recv()
	assert.ErrorIs(t, err, io.EOF)
	assert.EqualValues(t, 1, f.traffic().InFlight, "the reservation outlives the stream")
}

func TestPreemptionIsAnEventAndRenewSaysSo(t *testing.T) {
	f := fixtureWith(t, `
pools: {main: {limits: {concurrency: 1}, preempt: true}}
tenants: {chat: {priority: realtime, weight: 3}, other: {weight: 1}}`)
	stream := f.stream()
	batch := exchange(t, stream, admitCall(1, &weirv1.AdmitRequest{Tenant: "other", Priority: "batch"}))[1].GetAdmit().GetReservation()
	require.NoError(t, f.stream().Send(&weirv1.StreamRequest{Calls: []*weirv1.Call{admitCall(1, asChat)}}))

	assert.Equal(t, batch, next(t, stream).Events[0].GetPreempted().GetReservation())
	renewed, err := f.Renew(t.Context(), &weirv1.RenewRequest{Reservation: batch})
	require.NoError(t, err)
	assert.True(t, renewed.Preempted)
	assert.True(t, exchange(t, stream, settleCall(2, batch, 7))[2].GetSettle().GetSettled())
}

func TestAdmitRoutesByModelAndPastAFailedPool(t *testing.T) {
	f := fixtureWith(t, `
pools:
  main: {models: [large], fallback: {pool: spare, model: small}}
  spare: {models: [small]}
tenants: {chat: {pools: [main, spare]}}`)
	assert.True(t, f.admit(&weirv1.AdmitRequest{Tenant: "chat", Model: "huge"}).Unserved)
	fallback := f.admit(&weirv1.AdmitRequest{Tenant: "chat", Model: "large", FailedPool: "main"})
	assert.Equal(t, []string{"spare", "small"}, []string{fallback.Pool, fallback.Model})
	assert.True(t, f.admit(&weirv1.AdmitRequest{Tenant: "chat", Model: "large", FailedPool: "spare"}).Unserved)
}

func TestBadPriorityWaitOrPoolIsNamed(t *testing.T) {
	f := newFixture(t, "{}")
	for field, req := range map[string]*weirv1.AdmitRequest{
		"priority": {Priority: "urgent"}, "max_wait_ms": {MaxWaitMs: proto.Int64(-1)}, "failed_pool": {FailedPool: "none"},
	} {
		req.Tenant = "chat"
		_, err := f.Admit(t.Context(), req)
		assert.ErrorContains(t, err, field)
	}
	assert.Zero(t, f.traffic().Admitted)
}

func TestGatewaysSignalsLowerThePoolsFactor(t *testing.T) {
	start := func() *fixture {
		return fixtureWith(t, `
pools: {main: {limits: {concurrency: 64}, adaptive: {floor: 10%}}}
tenants: {chat: {weight: 1}}`)
	}
	factorAfter := func(f *fixture, requests int, firstToken time.Duration, overloaded bool) float64 {
		var decision *weirv1.AdmitResponse
		for range requests {
			decision = f.admit(asChat)
			f.elapsed.Add(int64(firstToken))
			_, err := f.Renew(t.Context(), &weirv1.RenewRequest{Reservation: decision.Reservation, FirstToken: true})
			require.NoError(t, err)
			_, err = f.Settle(t.Context(), &weirv1.SettleRequest{Reservation: decision.Reservation, Overloaded: overloaded})
			require.NoError(t, err)
			f.gate.Advance()
		}
		return decision.Factor
	}
	assert.Less(t, factorAfter(start(), 30, 100*time.Millisecond, true), 1.0)

	f := start()
	require.EqualValues(t, 1, factorAfter(f, 60, 100*time.Millisecond, false))
	assert.Less(t, factorAfter(f, 10, 700*time.Millisecond, false), 1.0)
}
