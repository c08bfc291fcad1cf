package store

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

var (
	anyName = rapid.SampledFrom([]string{"", "a", "ab", "a\x00", "\x01\x01", "\xff"})
	anyDay  = rapid.SampledFrom([]quota.Day{-1, 0, january - 1, january, january + 1, january + 31})

	anyEntry = rapid.Custom(func(t *rapid.T) ledger.Entry {
		n := rapid.SliceOfN(rapid.Int64Range(0, 1<<40), 6, 6).Draw(t, "counts")
		return ledger.Entry{
			Key: ledger.Key{
				Day: anyDay.Draw(t, "day"), Tenant: anyName.Draw(t, "tenant"), Customer: anyName.Draw(t, "customer"),
				Pool: anyName.Draw(t, "pool"), Model: anyName.Draw(t, "model"), Estimated: rapid.Bool().Draw(t, "estimated"),
			},
			Totals: ledger.Totals{Requests: n[0], Cost: policy.Money(n[1]), Usage: quota.Usage{
				Input: quota.Tokens(n[2]), CacheRead: quota.Tokens(n[3]), CacheWrite: quota.Tokens(n[4]), Output: quota.Tokens(n[5]),
			}},
		}
	})
	anyQuery = rapid.Custom(func(t *rapid.T) ledger.Query {
		a, b, filter := anyDay.Draw(t, "from"), anyDay.Draw(t, "to"), rapid.Ptr(anyName, true)
		return ledger.Query{
			From: min(a, b), To: max(a, b), GroupBy: rapid.SliceOf(rapid.SampledFrom(ledger.Dimensions)).Draw(t, "by"),
			Tenant: filter.Draw(t, "tenant"), Customer: filter.Draw(t, "customer"), Pool: filter.Draw(t, "pool"), Model: filter.Draw(t, "model"),
		}
	})
)

func TestUsageEqualsAPlainSumOfTheEntries(t *testing.T) {
	f := open(t, t.TempDir())
	var entries []ledger.Entry
	for seed := range 300 {
		if seed%10 == 0 {
			more := rapid.SliceOfN(anyEntry, 50, 50).Example(seed)
			mustRecord(t, f, more...)
			entries = append(entries, more...)
		}
		query := anyQuery.Example(seed)
		require.Equal(t, plainSum(entries, query), mustQuery(t, f, query), "seed %d", seed)
	}
}

func plainSum(entries []ledger.Entry, query ledger.Query) (rows []ledger.Row) {
	for _, e := range entries {
		wanted := query.From <= e.Day && e.Day <= query.To
		narrow := func(name *string, only *string, by ledger.Dimension) {
			if wanted = wanted && (only == nil || *only == *name); !query.Groups(by) {
				*name = ""
			}
		}
		narrow(&e.Tenant, query.Tenant, ledger.Tenant)
		narrow(&e.Customer, query.Customer, ledger.Customer)
		narrow(&e.Pool, query.Pool, ledger.Pool)
		narrow(&e.Model, query.Model, ledger.Model)
		if !query.Groups(ledger.Day) {
			if e.Day = e.Day.Month(); !query.Groups(ledger.Month) {
				e.Day = 0
			}
		}
		if i := slices.IndexFunc(rows, func(r ledger.Row) bool { return r.Key == e.Key }); wanted && i >= 0 {
			rows[i].Add(e.Totals)
		} else if wanted {
			rows = append(rows, ledger.Row(e))
		}
	}
	slices.SortFunc(rows, func(a, b ledger.Row) int { return a.Compare(&b.Key) })
	return rows
}

func TestSumThatOverflowsIsAnErrorAndLosesNothing(t *testing.T) {
	f := open(t, t.TempDir())
	entries := customers(january, 2)
	entries[0].Cost, entries[1].Cost = math.MaxInt64, 1
	mustRecord(t, f, entries...)
	mustRecord(t, f, entries[1])

	_, err := f.Usage(t.Context(), allTime(ledger.Tenant))
	assert.ErrorIs(t, err, ledger.ErrOverflow)
	rows := mustQuery(t, f, allTime(ledger.Customer))
	assert.Equal(t, []policy.Money{math.MaxInt64, 2}, []policy.Money{rows[0].Cost, rows[1].Cost})
}

func TestEndlessNameDoesNotStopTheLedger(t *testing.T) {
	f := open(t, t.TempDir())
	name := strings.Repeat("\x00", 1<<20)
	mustRecord(t, f, ledger.Entry{Key: ledger.Key{Tenant: name, Customer: name, Pool: name, Model: name}, Totals: ledger.Totals{Requests: 1}})
	assert.Equal(t, name[:maxName], mustQuery(t, f, allTime(ledger.Model))[0].Model)
}
