package proxy_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/controlplane/store"
	"github.com/weir/weir/gateway/proxy/proxytest"
)

// startWithLedger returns a proxy, and the ledger that it shows. The gate does not write to it.
func startWithLedger(t *testing.T, c config) (*rig, *store.File) {
	t.Helper()
	file, err := store.Open(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	c.Ledger = file
	return h1.start(t, c), file
}

func (r *rig) usage(key, query string, customers ...string) answer {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.base+"/weir/usage"+query, nil)
	require.NoError(r.t, err)
	request.Header = http.Header{"X-Api-Key": {key}, "X-Customer": customers}
	return r.do(request)
}

func TestUsageShowsOnlyTheKeysOwnTenantOrOneCustomer(t *testing.T) {
	r, file := startWithLedger(t, config{Models: outputPrice, Limits: "cost: {hard: 2/mo}", Chat: oneEach})
	today := r.Gate.Today()
	var entries []ledger.Entry
	for cents, key := range map[policy.Money]ledger.Key{
		1:  {Day: today, Tenant: "chat", Customer: "a b"},
		2:  {Day: today, Tenant: "chat", Estimated: true},
		4:  {Day: today, Tenant: "other", Customer: "a b"},
		50: {Day: today.Month() - 1, Tenant: "chat"},
	} {
		entries = append(entries, ledger.Entry{Key: key, Totals: ledger.Totals{Requests: 1, Usage: quota.Usage{Output: 9}, Cost: cents * policy.Dollar / 100}})
	}
	_, err := file.Record(t.Context(), entries)
	require.NoError(t, err)
	r.postAs("a b").text(http.StatusOK)

	const figures = "[tenant,customer,today.cost,month.cost,month.estimated.cost,month.output,limits.0.limit,limits.0.remaining]"
	show := func(a answer) string { return gjson.Get(a.text(http.StatusOK), figures).Raw }
	assert.Equal(t, `["chat",0.03,0.03,0.02,18,"2.00/mo",1.999]`, show(r.usage(proxytest.ChatKey, "")))
	assert.Equal(t, `["other",0.04,0.04,0.00,9]`, show(r.usage(proxytest.OtherKey, "")))
	assert.Equal(t, `["chat","",0.02,0.02,0.02,9,"1/h",1]`, show(r.usage(proxytest.ChatKey, "?customer=")))
	const customers = `["chat","a b",0.01,0.01,0.00,9,"1/h",0]`
	assert.Equal(t, customers, show(r.usage(proxytest.ChatKey, "?customer=a+b")))
	assert.Equal(t, customers, show(r.usage(proxytest.ChatKey, "", "a b")))
}

func TestUnclearUsageRequestIsRejected(t *testing.T) {
	r, file := startWithLedger(t, config{Chat: oneEach})
	r.usage("wrong", "").problem(http.StatusUnauthorized)
	for _, query := range []string{"?tenant=other", "?customer=a&customer=b", "?customer=%zz", "?customer=%0A"} {
		r.usage(proxytest.ChatKey, query).problem(http.StatusBadRequest)
	}
	assert.Contains(t, r.usage(proxytest.ChatKey, "?customer=zeta", "acme").problem(http.StatusBadRequest), "more than once")
	assert.Contains(t, r.usage(proxytest.OtherKey, "?customer=acme").problem(http.StatusBadRequest), "no customers")

	require.NoError(t, file.Close())
	r.usage(proxytest.ChatKey, "").problem(http.StatusServiceUnavailable)
}

func TestUsageHasALimitOfItsOwn(t *testing.T) {
	r, _ := startWithLedger(t, config{Limits: "requests: 0/d"})
	r.usage(proxytest.ChatKey, "").text(http.StatusOK)
	for range 2000 {
		answer := r.usage(proxytest.ChatKey, "")
		if answer.StatusCode != http.StatusOK {
			assert.Contains(t, answer.problem(http.StatusTooManyRequests), "too often")
			assert.NotEmpty(t, answer.Header.Get("Retry-After-Ms"))
			r.usage(proxytest.OtherKey, "").text(http.StatusOK)
			return
		}
		answer.text(http.StatusOK)
	}
	assert.Fail(t, "no query was refused")
}
