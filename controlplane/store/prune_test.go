package store

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/quota"
)

// busy records usage on each day of a range.
func busy(t *testing.T, f *File, from, to quota.Day) {
	t.Helper()
	var entries []ledger.Entry
	for day := from; day <= to; day++ {
		entries = append(entries, customers(day, 20)...)
	}
	mustRecord(t, f, entries...)
}

func TestLedgerKeepsThisMonthAndThirteenBefore(t *testing.T) {
	f := open(t, t.TempDir())
	today := january + 9
	busy(t, f, today-600, today)
	require.NoError(t, f.Prune(t.Context(), today, 13))
	for _, by := range []ledger.Dimension{ledger.Customer, ledger.Tenant, ledger.Pool} {
		assert.Equal(t, "2025-12-01", mustQuery(t, f, allTime(ledger.Day, by))[0].Day.String(), by)
	}
	assert.Len(t, mustQuery(t, f, allTime(ledger.Day)), 31+365+10)
}

func TestClockYearsAheadDestroysNothing(t *testing.T) {
	f := open(t, t.TempDir())
	today := january + 9
	busy(t, f, today-390, today)
	daily := quota.BudgetKey{Owner: quota.Owner{Tenant: "quiet"}, Resource: chatCap.Resource, Start: today}
	monthly := quota.BudgetKey{Owner: daily.Owner, Resource: chatCap.Resource, Start: january, Monthly: true}
	for _, key := range []quota.BudgetKey{daily, monthly} {
		mustLease(t, f, quota.Lease{Key: key, Holder: 1, Used: 7})
	}
	before := mustQuery(t, f, allTime(ledger.Day))

	ahead := today + 3650
	busy(t, f, ahead-1, ahead)
	require.NoError(t, f.Prune(t.Context(), ahead, 13))
	require.NoError(t, f.Prune(t.Context(), today, 13))

	assert.Equal(t, before, mustQuery(t, f, ledger.Query{To: today, GroupBy: []ledger.Dimension{ledger.Day}}))
	for _, key := range []quota.BudgetKey{daily, monthly} {
		assert.EqualValues(t, 7, mustLease(t, f, quota.Lease{Key: key, Holder: 2}).Others)
	}
}

func TestOnlyFinishedBudgetsArePruned(t *testing.T) {
	f := open(t, t.TempDir())
	today := january + 9
	busy(t, f, today-100, today)
	december := (january - 1).Month()
	kept := map[quota.BudgetKey]bool{
		{Start: today}: true, {Start: today - 1}: true, {Start: today - 3}: false,
		{Start: january, Monthly: true}: true, {Start: december, Monthly: true}: true, {Start: (december - 1).Month(), Monthly: true}: false,
	}
	for key := range kept {
		mustLease(t, f, quota.Lease{Key: key, Holder: 1, Used: 7})
	}
	require.NoError(t, f.Prune(t.Context(), today, 13))
	for key, want := range kept {
		assert.Equal(t, want, mustLease(t, f, quota.Lease{Key: key, Holder: 2}).Others == 7, "%+v", key)
	}
}
