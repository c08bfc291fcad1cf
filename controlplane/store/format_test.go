package store

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

var keepFormat = flag.Bool("keep-format", false, "write the current format's file in testdata, which must not exist")

// What every file in testdata holds. The files never change, so neither may this.
var (
	keptAt    = time.Date(2027, 1, 2, 3, 4, 5, 6, time.UTC)
	keptOwner = quota.Owner{Tenant: "chat", OfCustomer: true, Customer: "a\x00\x01\xff", Model: "large*"}

	keptEntries = []ledger.Entry{
		{Key: ledger.Key{Day: january - 1, Tenant: "batch", Pool: "spare", Model: "small"}, Totals: ledger.Totals{Requests: 1, Cost: policy.MaxMoney}},
		{
			Key:    ledger.Key{Day: january, Tenant: "chat", Customer: keptOwner.Customer, Pool: "main", Model: "große", Estimated: true},
			Totals: ledger.Totals{Requests: 2, Usage: quota.Usage{Input: 3, CacheRead: 4, CacheWrite: 5, Output: 6}, Cost: 7},
		},
	}
	keptBudgets = []quota.BudgetKey{
		{Owner: keptOwner, Resource: policy.Cost, Monthly: true, Start: january},
		{Owner: keptOwner, Resource: policy.Cost, Soft: true, Start: january},
		{Owner: keptOwner, Resource: policy.Requests, Start: january},
		{Owner: keptOwner, Resource: policy.Tokens, Start: january},
		{Owner: keptOwner, Resource: policy.InputTokens, Start: january},
		{Owner: keptOwner, Resource: policy.OutputTokens, Start: january},
		{Owner: quota.Owner{Pool: "idle"}, Resource: policy.CachedTokens, Start: january},
	}
	keptLevels = []quota.Level{
		{Owner: keptOwner, Resource: policy.Requests, Algorithm: policy.Bucket, Period: time.Minute, Owed: 8, FullIn: time.Second},
		{Owner: quota.Owner{Tenant: "chat", Pool: "main"}, Resource: policy.Tokens, Algorithm: policy.Sliding, Period: time.Hour, Owed: 9},
		{Owner: quota.Owner{Tenant: "chat"}, Resource: policy.Refusals, Algorithm: policy.Fixed, Period: time.Second, Owed: 10},
	}
)

func keptPath(format int) string { return fmt.Sprintf("testdata/format%d.db", format) }

func TestStoreOfEveryReleaseOpensWhole(t *testing.T) {
	if *keepFormat {
		keepCurrentFormat(t)
	}
	for n := 1; n <= format; n++ {
		data, err := os.ReadFile(keptPath(n))
		require.NoError(t, err, "run this test once with -keep-format")
		f := open(t, folderWith(t, data))

		for _, by := range [][]ledger.Dimension{ledger.Dimensions, {ledger.Day, ledger.Tenant, ledger.Model}, {ledger.Pool}} {
			assert.Equal(t, plainSum(keptEntries, allTime(by...)), mustQuery(t, f, allTime(by...)))
		}
		for i, key := range keptBudgets {
			assert.Equal(t, quota.Grant{Others: 100 + int64(i)}, mustLease(t, f, quota.Lease{Key: key, Holder: 3}), "%+v", key)
		}
		at, levels, err := f.LoadLevels(t.Context())
		require.NoError(t, err)
		assert.WithinDuration(t, keptAt, at, 0)
		assert.Equal(t, keptLevels, levels)
	}
}

func keepCurrentFormat(t *testing.T) {
	require.NoFileExists(t, keptPath(format))
	dir := t.TempDir()
	f := open(t, dir)
	mustRecord(t, f, keptEntries...)
	for i, key := range keptBudgets {
		mustLease(t, f, quota.Lease{Key: key, Holder: 1, Used: 100})
		mustLease(t, f, quota.Lease{Key: key, Holder: 2, Used: int64(i)})
	}
	require.NoError(t, f.SaveLevels(t.Context(), keptAt, keptLevels))
	require.NoError(t, os.WriteFile(keptPath(format), contents(t, dir), 0o644))
}
