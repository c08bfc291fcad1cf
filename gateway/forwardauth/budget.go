package forwardauth

import (
	"slices"
	"time"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
)

// storeAway is the refusal while it is not known what a budget has spent.
var storeAway = quota.Refusal{Unavailable: true, RetryAfter: time.Second}

// spentBudget finds a budget with nothing left, which a request of no size would still fit:
// the tenant's, its customer's, or its first pool's. Of several, it names the last to reset.
func (h *Handler) spentBudget(request *admission.Request) (refusal quota.Refusal) {
	note := func(standings []quota.Standing, owner quota.Refusal) {
		for _, s := range standings {
			if binding(*s.Limit) && s.Model == "" && s.Remaining <= 0 && s.Reset > refusal.RetryAfter {
				refusal = quota.Refusal{Limit: s.Limit, RetryAfter: s.Reset, Spent: true, Pool: owner.Pool, Customer: owner.Customer}
			}
		}
	}
	tenant := request.Caller.Tenant()
	if slices.ContainsFunc(tenant.Limits, binding) {
		standings, err := h.gate.Limits(request.Caller, nil)
		if err != nil {
			return storeAway
		}
		note(standings, quota.Refusal{})
	}
	if tenant.Customers != nil {
		standings, err := h.gate.Limits(request.Caller, &request.Customer)
		if err != nil {
			return storeAway
		}
		note(standings, quota.Refusal{Customer: true})
	}
	if len(tenant.Pools) > 0 && slices.ContainsFunc(tenant.Pools[0].Limits, binding) {
		for _, pool := range h.gate.Pools() {
			if name := pool.Policy.Name; name == tenant.Pools[0].Name {
				note(pool.Limits, quota.Refusal{Pool: name})
			}
		}
	}
	return refusal
}

// binding reports whether a limit is a hard budget on tokens or cost.
func binding(limit policy.Limit) bool {
	return limit.IsBudget() && !limit.Soft && limit.Resource != policy.Requests
}
