package store

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

var (
	january = quota.DayOf(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))
	chatCap = quota.BudgetKey{Owner: quota.Owner{Tenant: "chat"}, Resource: policy.Cost, Monthly: true, Start: january}
)

func open(t testing.TB, dir string) *File {
	t.Helper()
	f, err := Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func mustRecord(t testing.TB, f *File, entries ...ledger.Entry) {
	t.Helper()
	durable, err := f.Record(t.Context(), entries)
	require.NoError(t, err)
	require.Equal(t, len(entries), durable)
}

func mustLease(t testing.TB, f *File, lease quota.Lease) quota.Grant {
	t.Helper()
	grants, err := f.Lease(t.Context(), []quota.Lease{lease})
	require.NoError(t, err)
	return grants[0]
}

func allTime(by ...ledger.Dimension) ledger.Query {
	return ledger.Query{From: -1 << 20, To: 1 << 20, GroupBy: by}
}

func mustQuery(t testing.TB, f *File, query ledger.Query) []ledger.Row {
	t.Helper()
	rows, err := f.Usage(t.Context(), query)
	require.NoError(t, err)
	return rows
}

// customers returns one request by each of a number of chat's customers.
func customers(day quota.Day, count int) []ledger.Entry {
	entries := make([]ledger.Entry, count)
	for i := range entries {
		entries[i].Key = ledger.Key{Day: day, Tenant: "chat", Customer: "customer-" + strconv.Itoa(i), Pool: "main", Model: "large"}
		entries[i].Totals = ledger.Totals{Requests: 1, Cost: 3}
	}
	return entries
}

func contents(t testing.TB, dir string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, fileName))
	require.NoError(t, err)
	return data
}

// folderWith returns a state folder whose store has some contents.
func folderWith(t testing.TB, data []byte) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
	return dir
}
