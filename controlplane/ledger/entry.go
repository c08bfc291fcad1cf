// Package ledger is the record of what each tenant and customer has used, and what it cost.
package ledger

import (
	"cmp"
	"strings"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

// Key is the finest grain of the ledger.
type Key struct {
	// Day is the one on which the request was admitted.
	Day                           quota.Day
	Tenant, Customer, Pool, Model string
	// Estimated says that no model server reported this usage.
	Estimated bool
}

// Compare orders keys by each field in turn, with reported usage before estimated.
func (k *Key) Compare(other *Key) int {
	order := cmp.Or(cmp.Compare(k.Day, other.Day),
		strings.Compare(k.Tenant, other.Tenant), strings.Compare(k.Customer, other.Customer),
		strings.Compare(k.Pool, other.Pool), strings.Compare(k.Model, other.Model))
	switch {
	case order != 0 || k.Estimated == other.Estimated:
		return order
	case k.Estimated:
		return 1
	}
	return -1
}

// Totals are sums over requests. Cost is at the price of each one's admission.
type Totals struct {
	Requests int64
	Usage    quota.Usage
	Cost     policy.Money
}

// Add adds more, unless a sum would overflow: then it changes nothing, and returns false.
// No count may be negative.
func (t *Totals) Add(more Totals) bool {
	sum := Totals{t.Requests + more.Requests, t.Usage.Plus(more.Usage), t.Cost + more.Cost}
	if sum.Requests < 0 || sum.Cost < 0 || min(sum.Usage.Input, sum.Usage.CacheRead, sum.Usage.CacheWrite, sum.Usage.Output) < 0 {
		return false
	}
	*t = sum
	return true
}

// Entry is an addition to the ledger. Several may have one Key.
type Entry struct {
	Key
	Totals
}
