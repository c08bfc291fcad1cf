// Package ledger is the record of what each tenant and customer has used, and what it cost.
package ledger

import (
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

// Totals are sums over requests. Cost is at the price of each one's admission.
type Totals struct {
	Requests int64
	Usage    quota.Usage
	Cost     policy.Money
}

// Entry is an addition to the ledger. Several may have one Key.
type Entry struct {
	Key
	Totals
}
