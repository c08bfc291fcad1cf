package main

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/controlplane/store"
	"github.com/weir/weir/daemon"
)

// BenchmarkLedger has 100,000 customers of 10 tenants, each active on every day of June.
func BenchmarkLedger(b *testing.B) {
	const customers = 100_000
	entries := make([]ledger.Entry, customers)
	for i := range entries {
		entries[i] = spent(0, fmt.Sprint("tenant-", i/(customers/10)), fmt.Sprintf("customer-%06d", i), policy.Dollar/7)
	}
	state := stateWith(b)
	file, err := store.Open(state)
	require.NoError(b, err)
	for day := june; day < june.NextMonth(); day++ {
		recordOn(b, file, day, entries)
	}
	b.Run("lease", func(b *testing.B) { leaseUnderLoad(b, file, entries) })
	require.NoError(b, file.Close())

	report := func(name string, rows int, args ...string) {
		b.Run(name, func(b *testing.B) {
			var got outcome
			for b.Loop() {
				got = juneOf(state, args...)
			}
			require.Equal(b, rows, strings.Count(got.stdout, "customer-"), got.stderr)
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s")
		})
	}
	report("table", customers, "--by", "customer")
	report("json", customers, "--by", "customer", "--json")
	report("csv", customers, "--by", "customer", "--csv")
	report("daily", 30*customers, "--by", "customer,day", "--csv")

	d, err := daemon.Open(policyFile(b, policyOn(state)), slog.New(slog.DiscardHandler))
	require.NoError(b, err)
	ctx, stop := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(b, d.Run(ctx)) })
	defer running.Wait()
	defer stop()
	report("running", customers, "--by", "customer", "--csv")
}

func recordOn(b *testing.B, file *store.File, day quota.Day, entries []ledger.Entry) {
	for i := range entries {
		entries[i].Day = day
	}
	_, err := file.Record(b.Context(), entries)
	require.NoError(b, err)
}

// leaseUnderLoad times first leases, which each sum a customer's month, for as long as it takes to
// record another day in random order. All the while, the month is being reported.
func leaseUnderLoad(b *testing.B, file *store.File, customers []ledger.Entry) {
	entries := slices.Clone(customers)
	rand.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	busy, done := context.WithCancel(b.Context())
	var waits []time.Duration
	var load sync.WaitGroup
	load.Go(func() {
		for busy.Err() == nil {
			_, _ = file.Usage(busy, ledger.Query{From: june, To: june + 29, GroupBy: []ledger.Dimension{ledger.Customer}})
		}
	})
	load.Go(func() {
		for i := 0; busy.Err() == nil; i++ {
			e, start := customers[rand.IntN(len(customers))], time.Now()
			key := quota.BudgetKey{Owner: quota.Owner{Tenant: e.Tenant, Customer: e.Customer, OfCustomer: true}, Resource: policy.Cost, Monthly: true, Start: june}
			_, err := file.Lease(b.Context(), []quota.Lease{{Key: key, Holder: uint64(i)}})
			assert.NoError(b, err)
			waits = append(waits, time.Since(start))
		}
	})
	for b.Loop() {
		recordOn(b, file, june.NextMonth(), entries)
	}
	done()
	load.Wait()
	slices.Sort(waits)
	b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, "p99-ms")
	b.ReportMetric(float64(b.N*len(entries))/b.Elapsed().Seconds(), "entries/s")
}
