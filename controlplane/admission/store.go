package admission

import (
	"context"
	"time"

	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/quota"
)

// Store keeps what must outlast the process. Lease and Record are called at the same time, each
// from one goroutine. No method keeps its argument.
type Store interface {
	// Lease answers each lease, in order, once that is durable. Requests may be waiting for it.
	Lease(ctx context.Context, leases []quota.Lease) ([]quota.Grant, error)
	// Record adds entries to the ledger, in order. It returns how many are durable, also with an error.
	Record(ctx context.Context, entries []ledger.Entry) (int, error)
	// SaveLevels is called at a clean stop.
	SaveLevels(ctx context.Context, at time.Time, levels []quota.Level) error
	// LoadLevels returns what was last saved.
	LoadLevels(ctx context.Context) (time.Time, []quota.Level, error)
}
