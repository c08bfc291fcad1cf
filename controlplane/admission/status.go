package admission

import (
	"time"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

// TenantStatus is one tenant's use at one moment.
type TenantStatus struct {
	Policy *policy.Tenant
	// Limits has what is left of each limit that the gateway tier counts.
	Limits []quota.Standing
	// Pools has the tenant's traffic since weir started, for each pool that it has used.
	Pools []PoolTraffic
	// Hold is how much longer the tenant is held, and HoldCause is "refusals" or "debt".
	Hold      time.Duration
	HoldCause string
	// KeyUse is when each of Policy.Keys was last used; zero if not since weir started.
	KeyUse []time.Time
	Alerts []Alert
}

// PoolTraffic is what one tenant has asked of one pool. Pool is empty in a policy with no pools.
type PoolTraffic struct {
	Pool     string
	Admitted uint64
	// Refused is by the limit that refused. Under `enforce: false` these requests were let through,
	// and are not also counted in Admitted.
	Refused  [policy.Resources]uint64
	InFlight int64
	// Settled is all usage that is final; Estimated is the part of it that no model server reported.
	Settled, Estimated quota.Usage
}

// Alert is something that the tenant's owner should look at.
type Alert struct {
	// Signal is a fixed word, fit for a metric's label.
	Signal string
	Pool   string
	Detail string
}
