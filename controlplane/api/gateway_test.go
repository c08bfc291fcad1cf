package api

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/controlplane/quota"
)

func TestAdmitSaysWhereToGoAndWhatRemains(t *testing.T) {
	f := newFixture(t, "{requests: 60/m, tokens: 6000/m}")
	got := f.admit(&weirv1.AdmitRequest{Key: chatKey, Model: "large", Input: 100, MaxOutput: 50, Choices: 2})
	assert.NotEmpty(t, got.Reservation)
	got.Reservation = ""
	assertMessage(t, `admitted: true  tenant: "chat"  pool: "main"  model: "large"  factor: 1
		reserved {input: 100  output: 100}
		requests {limit {resource: "requests"  amount: 60  period_ms: 60000  burst: 60}  remaining: 59  reset_ms: 1000}
		tokens {limit {resource: "tokens"  amount: 6000  period_ms: 60000  burst: 6000}  remaining: 5800  reset_ms: 2000}`, got)
}

func TestOutputIsReservedUnlessTheRequestIsInputOnly(t *testing.T) {
	f := newFixture(t, "{tokens: 6000/m}")
	assertMessage(t, "input: 7  output: 50", f.admit(&weirv1.AdmitRequest{Tenant: "chat", Input: 7, MaxOutput: 50}).Reserved)
	assertMessage(t, "input: 7", f.admit(&weirv1.AdmitRequest{Tenant: "chat", Input: 7, InputOnly: true}).Reserved)
}

func TestRefusalIsAnAnswer(t *testing.T) {
	f := newFixture(t, "{requests: 1/m, tokens: 100/m}")
	tooLarge := f.admit(&weirv1.AdmitRequest{Tenant: "chat", Input: 101})
	assertMessage(t, `limit {resource: "tokens"  amount: 100  period_ms: 60000  burst: 100}  never: true`, tooLarge.Refusal)

	require.True(t, f.admit(&weirv1.AdmitRequest{Tenant: "chat", InputOnly: true}).Admitted)
	second := f.admit(&weirv1.AdmitRequest{Tenant: "chat", InputOnly: true})
	assert.False(t, second.Admitted)
	assert.Empty(t, second.Reservation)
	assertMessage(t, `limit {resource: "requests"  amount: 1  period_ms: 60000  burst: 1}  retry_after_ms: 60000`, second.Refusal)
}

func TestHeldTenantWithNoConnectionIsToBeAnsweredLate(t *testing.T) {
	f := newFixture(t, "{requests: 0/s, refusals: {rate: 1/s, burst: 1}}")
	assert.Zero(t, f.admit(&weirv1.AdmitRequest{Tenant: "chat"}).Refusal.DelayMs)
	f.admit(&weirv1.AdmitRequest{Tenant: "chat"})
	assert.Positive(t, f.admit(&weirv1.AdmitRequest{Tenant: "chat"}).Refusal.DelayMs)
}

func TestSettleChargesOnceAndKeepsEachKindApart(t *testing.T) {
	f := newFixture(t, "{tokens: 6000/m}")
	id := f.admit(&weirv1.AdmitRequest{Key: chatKey, Input: 100}).Reservation
	settle := &weirv1.SettleRequest{Reservation: id, Usage: &weirv1.Usage{Input: 1, CacheRead: 2, CacheWrite: 3, Output: 4}, Estimated: true}
	for _, first := range []bool{true, false} {
		response, err := f.Settle(t.Context(), settle)
		require.NoError(t, err)
		assert.Equal(t, first, response.Settled)
	}
	want := quota.Usage{Input: 1, CacheRead: 2, CacheWrite: 3, Output: 4}
	assert.Equal(t, want, f.traffic().Settled)
	assert.Equal(t, want, f.traffic().Estimated)

	_, err := f.Renew(t.Context(), &weirv1.RenewRequest{Reservation: id})
	assertCode(t, codes.NotFound, err)
}

func TestRenewChargesGrowth(t *testing.T) {
	f := newFixture(t, "{tokens: 6000/m}")
	id := f.admit(&weirv1.AdmitRequest{Key: chatKey, Input: 100, MaxOutput: 100}).Reservation
	_, err := f.Renew(t.Context(), &weirv1.RenewRequest{Reservation: id, Usage: &weirv1.Usage{Input: 100, Output: 900}})
	require.NoError(t, err)
	assert.EqualValues(t, 5000, f.admit(&weirv1.AdmitRequest{Key: chatKey, InputOnly: true}).Tokens.Remaining)
}

func TestReportHoldsForTheDebtAndCountsAnIDOnce(t *testing.T) {
	f := newFixture(t, "{tokens: 100/s}")
	for range 2 {
		response, err := f.Report(t.Context(), &weirv1.ReportRequest{Tenant: "chat", Id: "one", Usage: &weirv1.Usage{Output: 400}})
		require.NoError(t, err)
		assert.EqualValues(t, 3000, response.HoldMs)
	}
	assert.Equal(t, quota.Usage{Output: 400}, f.traffic().Settled)
}

func TestBadAdmitIsRefusedAndChargesNothing(t *testing.T) {
	f := newFixture(t, "{requests: 60/m}")
	for name, c := range map[string]struct {
		request *weirv1.AdmitRequest
		code    codes.Code
		says    string
	}{
		"nobody":           {&weirv1.AdmitRequest{}, codes.Unauthenticated, "neither key nor tenant"},
		"unknown key":      {&weirv1.AdmitRequest{Key: chatKey + "x"}, codes.Unauthenticated, "key"},
		"unknown tenant":   {&weirv1.AdmitRequest{Tenant: "nobody"}, codes.NotFound, "tenant"},
		"key and tenant":   {&weirv1.AdmitRequest{Key: chatKey, Tenant: "other"}, codes.InvalidArgument, "both"},
		"negative input":   {&weirv1.AdmitRequest{Key: chatKey, Input: -1}, codes.InvalidArgument, "input is -1"},
		"huge maximum":     {&weirv1.AdmitRequest{Key: chatKey, MaxOutput: math.MaxInt64}, codes.InvalidArgument, "max_output"},
		"negative choices": {&weirv1.AdmitRequest{Key: chatKey, Choices: -1}, codes.InvalidArgument, "choices"},
		"huge choices":     {&weirv1.AdmitRequest{Key: chatKey, Choices: maxChoices + 1}, codes.InvalidArgument, "choices"},
		"contradiction":    {&weirv1.AdmitRequest{Key: chatKey, InputOnly: true, MaxOutput: 1}, codes.InvalidArgument, "input_only"},
		"long model":       {&weirv1.AdmitRequest{Key: chatKey, Model: strings.Repeat("m", maxText+1)}, codes.InvalidArgument, "model"},
		"no port":          {&weirv1.AdmitRequest{Key: chatKey, Connection: connection("10.1.0.5", 1)}, codes.InvalidArgument, "connection.client"},
		"wildcard":         {&weirv1.AdmitRequest{Key: chatKey, Connection: connection("[::]:1", 1)}, codes.InvalidArgument, "connection.client"},
		"no generation":    {&weirv1.AdmitRequest{Key: chatKey, Connection: connection("10.1.0.5:1", 0)}, codes.InvalidArgument, "generation"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := f.Admit(t.Context(), c.request)
			assertCode(t, c.code, err)
			require.ErrorContains(t, err, c.says)
			assert.NotContains(t, err.Error(), chatKey)
		})
	}
	assert.Zero(t, f.traffic())
}

func TestBadUsageIsRefusedAndLeavesTheReservationOpen(t *testing.T) {
	f := newFixture(t, "{tokens: 6000/m}")
	id := f.admit(&weirv1.AdmitRequest{Key: chatKey}).Reservation
	for _, usage := range []*weirv1.Usage{{Input: -1}, {CacheRead: -1}, {CacheWrite: math.MinInt64}, {Output: int64(quota.MaxTokens) + 1}} {
		_, err := f.Renew(t.Context(), &weirv1.RenewRequest{Reservation: id, Usage: usage})
		assertCode(t, codes.InvalidArgument, err)
		_, err = f.Settle(t.Context(), &weirv1.SettleRequest{Reservation: id, Usage: usage})
		assertCode(t, codes.InvalidArgument, err)
		_, err = f.Report(t.Context(), &weirv1.ReportRequest{Key: chatKey, Usage: usage})
		assertCode(t, codes.InvalidArgument, err)
	}
	_, err := f.Settle(t.Context(), &weirv1.SettleRequest{Reservation: "?"})
	assertCode(t, codes.InvalidArgument, err)
	_, err = f.Report(t.Context(), &weirv1.ReportRequest{Key: chatKey, Pool: "nowhere"})
	assertCode(t, codes.NotFound, err)

	assert.Zero(t, f.traffic().Settled)
	assert.EqualValues(t, 1, f.traffic().InFlight)
}

func TestLargestAllowedNumbersDoNotOverflow(t *testing.T) {
	f := newFixture(t, "{tokens: 6000/m}")
	huge := f.admit(&weirv1.AdmitRequest{Key: chatKey, MaxOutput: int64(quota.MaxTokens), Choices: maxChoices})
	assert.Positive(t, huge.Reserved.Output)
	assert.False(t, f.admit(&weirv1.AdmitRequest{Key: chatKey, Input: 1}).Admitted)
}

func TestWaitsAreRoundedUp(t *testing.T) {
	assert.EqualValues(t, 0, millis(0))
	assert.EqualValues(t, 1, millis(time.Nanosecond))
	assert.EqualValues(t, 1, millis(time.Millisecond))
	assert.Positive(t, millis(quota.Never))
}
