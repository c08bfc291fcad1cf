package proxy_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/store"
	"github.com/weir/weir/gateway/proxy/proxytest"
	"github.com/weir/weir/testenv/model"
)

const (
	// outputPrice makes a thousand tokens of output cost 1.00, and input nothing.
	outputPrice = model.Name + ": {input: 0, output: 1000, downgrade: small}, small: {input: 0, output: 1}"
	oneEach     = "customers: {header: X-Customer, limits: {requests: 1/h}}"
)

func (r *rig) postAs(customers ...string) answer {
	r.t.Helper()
	request := r.request(r.t.Context(), chat(10, 1))
	request.Header["X-Customer"] = customers
	return r.do(request)
}

func TestWhatIsLeftOfABudgetBecomesTheMaximum(t *testing.T) {
	r := h1.start(t, config{Models: outputPrice, Limits: "cost: {hard: 1/mo}"})
	assert.Contains(t, r.post(chat(10, 700)).text(http.StatusOK), `"completion_tokens":700`)
	assert.Contains(t, r.post(chat(10, 700)).text(http.StatusOK), `"completion_tokens":300`)

	spent := r.post(chat(10, 700))
	text := spent.text(http.StatusTooManyRequests)
	assert.Contains(t, text, `"code":"insufficient_quota"`)
	assert.Contains(t, text, "cost: 1.00/mo. It resets in ")
	assert.NotEmpty(t, spent.Header.Get("Retry-After"))
}

func TestBudgetThatIsOnlyReservedIsWorthARetry(t *testing.T) {
	upstream := make(script)
	r := h1.start(t, config{Upstream: upstream, Models: outputPrice, Limits: "cost: {hard: 1/mo}"})
	assert.Equal(t, http.StatusOK, r.post(stream(10, 1)).StatusCode)

	refused := r.post(chat(10, 1))
	assert.Contains(t, refused.problem(http.StatusTooManyRequests), "Requests in flight")
	assert.Empty(t, refused.Header.Get("X-Should-Retry"))
	close(upstream)
}

func TestUnpricedModelNeverEscapesACap(t *testing.T) {
	r := h1.start(t, config{Models: outputPrice, Limits: "cost: {hard: 1/mo}"})
	refused := r.post([]byte(`{"model":"free"}`))
	assert.Contains(t, refused.problem(http.StatusTooManyRequests), "has no price")
	assert.Equal(t, "false", refused.Header.Get("X-Should-Retry"))
}

func TestPastASoftCapRequestsAreDowngraded(t *testing.T) {
	r := h1.start(t, config{Models: outputPrice, Limits: "cost: {soft: 1/mo}"})
	first := r.post(chat(10, 1001))
	assert.Contains(t, first.text(http.StatusOK), `"model":"`+model.Name+`"`)
	assert.Empty(t, first.Header.Get("Weir-Downgraded-From"))

	second := r.post(chat(10, 1))
	assert.Contains(t, second.text(http.StatusOK), `"model":"small"`)
	assert.Equal(t, model.Name, second.Header.Get("Weir-Downgraded-From"))
}

func TestEachCustomerHasItsOwnLimits(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		r := p.start(t, config{Chat: oneEach})
		// Ids of one length, on one connection, would become one if they pointed into its buffer.
		customers := [][]string{{"acme"}, {"zeta"}, {"Zoë"}, nil}
		for _, customer := range customers {
			r.postAs(customer...).text(http.StatusOK)
		}
		for _, customer := range customers {
			assert.Contains(t, r.postAs(customer...).problem(http.StatusTooManyRequests), "this customer's requests: 1/h")
		}
	})
}

func TestUnclearCustomerIsRejected(t *testing.T) {
	overBoth(t, func(t *testing.T, p protocol) {
		r := p.start(t, config{Chat: oneEach})
		assert.Contains(t, r.postAs("acme", "zeta").problem(http.StatusBadRequest), "more than once")
		for _, id := range []string{strings.Repeat("a", policy.MaxCustomerID+1), "Zo\xeb", "a\tb", "a\u009bb"} {
			assert.Contains(t, r.postAs(id).problem(http.StatusBadRequest), "customer's id")
		}
		assert.Zero(t, r.Traffic("chat").Admitted)
	})
}

func TestCustomerHeaderStaysHereOnlyForATenantThatHasOne(t *testing.T) {
	r := h1.start(t, config{Chat: oneEach, Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("X-Customer"))
	})})
	assert.Empty(t, r.postAs("acme").text(http.StatusOK))

	request := r.request(t.Context(), chat(10, 1))
	request.Header.Set("Authorization", "Bearer "+proxytest.OtherKey)
	request.Header.Set("X-Customer", "acme")
	assert.Equal(t, "acme", r.do(request).text(http.StatusOK))
}

func TestBudgetThatTheStoreCannotConfirmIsARetryable503(t *testing.T) {
	file, err := store.Open(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, file.Close())
	r := h1.start(t, config{Limits: "requests: 9/d", Gate: admission.Options{Store: file}})
	refused := r.post(chat(10, 1))
	assert.Contains(t, refused.problem(http.StatusServiceUnavailable), "The store")
	assert.NotEmpty(t, refused.Header.Get("Retry-After"))
	assert.Empty(t, refused.Header.Get("X-Should-Retry"))
}

func TestLimitHeadersFollowABudget(t *testing.T) {
	r := h1.start(t, config{Limits: "requests: [600/m, 9/mo], tokens: 100k/mo"})
	r.post(chat(10, 90)).text(http.StatusOK)
	header := r.post(model.Request{Tokens: model.Tokens{Input: 10, Output: 1}, MaxTokens: 50}.Body()).Header
	assert.Equal(t, "9", header.Get("X-Ratelimit-Limit-Requests"))
	assert.Equal(t, "7", header.Get("X-Ratelimit-Remaining-Requests"))
	assert.Equal(t, "100000", header.Get("X-Ratelimit-Limit-Tokens"))
	remaining, err := strconv.Atoi(header.Get("X-Ratelimit-Remaining-Tokens"))
	require.NoError(t, err)
	assert.InDelta(t, 100_000-100-50-600, remaining, 50, "less what is spent, and this request's worst case")
}
