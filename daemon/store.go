package daemon

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

const pruneEvery = time.Hour

// prune keeps the store to the policy's retention.
func (d *Daemon) prune(ctx context.Context) {
	for {
		if err := d.store.Prune(ctx, d.gate.Today(), d.gate.Policy().LedgerMonths); err != nil && ctx.Err() == nil {
			d.logger.Warn("old usage was not removed", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pruneEvery):
		}
	}
}

// modelsOf returns the models that have limits beside an owner's.
func (d *Daemon) modelsOf(owner quota.Owner) policy.Models {
	if owner.Tenant != "" {
		if tenant, err := d.gate.Tenant(owner.Tenant); err == nil {
			return tenant.Policy.Models
		}
	}
	for _, pool := range d.gate.Policy().Pools {
		if pool.Name == owner.Pool {
			return pool.Models
		}
	}
	return nil
}

// flushedLedger has all that was settled before the query.
type flushedLedger struct{ *Daemon }

func (l flushedLedger) Usage(ctx context.Context, query ledger.Query) ([]ledger.Row, error) {
	if err := l.gate.Flush(ctx); err != nil {
		return nil, fmt.Errorf("the latest usage is not in the ledger: %w", err)
	}
	return l.store.Usage(ctx, query)
}
