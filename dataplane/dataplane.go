package dataplane

import "time"

// DataPlane enforces a State on packets.
//
// Status may be called at any time. The other methods are called from one goroutine at a time,
// so a slow plane delays only its own changes.
type DataPlane interface {
	// Apply makes state the whole desired state, and changes only what differs. A tenant that stays
	// keeps its buckets' levels, its hold, its bindings and its counters. A state that cannot fit
	// is an error, and changes nothing. The plane may keep state, so the caller must not alter it.
	Apply(state State) error

	// Hold drops the tenant's SYNs and payloads for the time that remains. It replaces any earlier
	// hold, so zero ends one. A tenant that is not in the state is ignored.
	Hold(tenant string, remaining time.Duration) error

	// Bind is idempotent. It does nothing if the flow is bound with a later generation, or if the
	// tenant is not in the state.
	Bind(binding Binding) error

	// Unbind does nothing if the flow is bound with a later generation.
	Unbind(flow Flow, generation uint64) error

	Status() (Status, error)

	// Close releases the plane.
	Close() error
}
