package store

import (
	"bytes"
	"context"
	"math"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

// mostDrawn is where a budget's sum stops: above any limit, with room to add to it.
const mostDrawn = math.MaxInt64 / 4

// drawn is a budget's record. One process has the file, so a new holder means that the last is gone.
type drawn struct {
	holder uint64
	quota.Grant
}

// Lease implements admission.Store.
func (f *File) Lease(ctx context.Context, leases []quota.Lease) ([]quota.Grant, error) {
	keys, order := make([][]byte, len(leases)), make([]int, len(leases))
	for i := range leases {
		keys[i], order[i] = budgetKey(leases[i].Key), i
	}
	// bbolt splits no page until it commits, so many new keys in any other order take quadratic time.
	slices.SortStableFunc(order, func(a, b int) int { return bytes.Compare(keys[a], keys[b]) })

	grants := make([]quota.Grant, len(leases))
	if err := f.update(ctx, func(tx *bbolt.Tx) error {
		outcome := errUnchanged
		for _, i := range order {
			grant, changed, err := f.draw(tx, keys[i], &leases[i])
			if err != nil {
				return err
			}
			if grants[i] = grant; changed {
				outcome = nil
			}
		}
		return outcome
	}); err != nil {
		return nil, err
	}
	return grants, nil
}

func (f *File) draw(tx *bbolt.Tx, key []byte, lease *quota.Lease) (_ quota.Grant, changed bool, _ error) {
	budgets := tx.Bucket(budgetsBucket)
	value, err := get(budgets, key)
	if err != nil {
		return quota.Grant{}, false, err
	}
	var n [3]int64
	readNumbers(value, n[:])
	before := drawn{uint64(n[0]), quota.Grant{Held: n[1], Others: n[2]}}

	after := before
	if value == nil || before.holder != lease.Holder {
		// Only now: from here on, the ledger also has what this holder spends.
		recorded, err := f.recorded(tx, lease.Key)
		if err != nil {
			return quota.Grant{}, false, err
		}
		after.holder, after.Others = lease.Holder, max(plus(before.Others, before.Held), recorded)
	}
	after.Held = max(lease.Used, min(lease.Want, lease.Limit-after.Others))
	if value != nil && after == before {
		return after.Grant, false, nil
	}
	return after.Grant, true, put(budgets, key, appendNumbers(nil, int64(after.holder), after.Held, after.Others))
}

// budgetKey begins with the period, so that finished budgets are found without reading the others.
func budgetKey(k quota.BudgetKey) []byte {
	key := appendOwner(appendDay(appendFlag(nil, k.Monthly), k.Start), k.Owner)
	return appendFlag(appendNames(key, k.Resource.String()), k.Soft)
}

// recorded returns how much of a budget the ledger shows as spent.
func (f *File) recorded(tx *bbolt.Tx, budget quota.BudgetKey) (spent int64, err error) {
	var query ledger.Query
	if budget.Tenant != "" {
		query.Tenant = &budget.Tenant
	}
	if budget.OfCustomer {
		query.Customer = &budget.Customer
	}
	covers := f.coverageOf(budget.Owner)
	add := func(key, value []byte) error {
		var k ledger.Key
		readNames(key[daySize:], &k.Tenant, &k.Customer, &k.Pool, &k.Model)
		for covered := covers(k.Pool, k.Model); covered && len(value) > 0; {
			var part ledger.Totals
			part, value = cutTotals(value)
			spent = plus(spent, amountOf(budget.Resource, part))
		}
		return nil
	}
	end := budget.Start + 1
	if budget.Monthly {
		end = budget.Start.NextMonth()
	}
	for day := budget.Start; day < end && err == nil; day++ {
		err = spanOf(query, day).each(tx, add)
	}
	return spent, err
}

// coverageOf returns a test of whether an owner's limit applies to a pool and a model.
func (f *File) coverageOf(owner quota.Owner) func(pool, model string) bool {
	var models policy.Models
	if owner.Model != "" && f.ModelsOf != nil {
		models = f.ModelsOf(owner)
	}
	if owner.Model != "" && models == nil {
		models = policy.Models{{Name: owner.Model}}
	}
	return func(pool, model string) bool {
		match := models.Match(model)
		return (owner.Pool == "" || owner.Pool == pool) && (owner.Model == "" || match != nil && match.Name == owner.Model)
	}
}

func amountOf(resource policy.Resource, t ledger.Totals) int64 {
	switch resource {
	case policy.Requests:
		return t.Requests
	case policy.Cost:
		return int64(t.Cost)
	default:
		return t.Usage.Count(resource)
	}
}

func plus(a, b int64) int64 { return min(min(a, mostDrawn)+min(b, mostDrawn), mostDrawn) }
