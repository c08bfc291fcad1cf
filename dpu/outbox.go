package dpu

import (
	"sync"
	"time"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/dpuv1"
)

const (
	// mostEndedFlows bounds what a slow card costs in memory. Past it, the whole state is sent.
	mostEndedFlows = 1 << 16
	sweepEvery     = time.Minute
)

// outbox is what the host wants of the card, and which parts the card has not been told. It keeps
// no queue, so its size follows the desired state however long the card is away.
type outbox struct {
	// wake has an element after a change.
	wake chan struct{}

	mu        sync.Mutex
	state     *dataplane.State // nil until the first apply
	tenants   map[string]struct{}
	holds     map[string]time.Time // when each ends
	bindings  map[dataplane.Flow]binding
	nextSweep time.Time

	// told is the state last taken, or nil if the card needs everything. Only then is nothing noted below.
	told        *dataplane.State
	untoldHolds map[string]struct{}
	untoldFlows map[dataplane.Flow]dataplane.Binding // one with no Tenant has ended
	// takenAt is when the request that the card has yet to confirm was taken, or zero.
	takenAt time.Time
}

type binding struct {
	dataplane.Binding
	expires time.Time
}

func newOutbox() *outbox {
	return &outbox{wake: make(chan struct{}, 1), holds: map[string]time.Time{}, bindings: map[dataplane.Flow]binding{}}
}

func (o *outbox) change(edit func()) {
	o.mu.Lock()
	edit()
	o.mu.Unlock()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *outbox) apply(now time.Time, state dataplane.State) {
	tenants := make(map[string]struct{}, len(state.Tenants))
	for i := range state.Tenants {
		tenants[state.Tenants[i].Name] = struct{}{}
	}
	o.change(func() {
		o.state, o.tenants = &state, tenants
		o.sweepLocked(now)
	})
}

func (o *outbox) hold(tenant string, end time.Time) {
	o.change(func() {
		if o.knowsLocked(tenant) {
			o.holds[tenant] = end
			o.noteHoldLocked(tenant)
		}
	})
}

func (o *outbox) bind(now time.Time, b dataplane.Binding) {
	o.change(func() {
		if now.After(o.nextSweep) {
			o.sweepLocked(now)
		}
		if o.knowsLocked(b.Tenant) && b.Generation >= o.bindings[b.Flow].Generation {
			o.bindings[b.Flow] = binding{b, now.Add(dataplane.BindingLife)}
			o.noteFlowLocked(b)
		}
	})
}

func (o *outbox) unbind(flow dataplane.Flow, generation uint64) {
	o.change(func() {
		if b, bound := o.bindings[flow]; bound && generation >= b.Generation {
			o.endLocked(b)
		}
	})
}

func (o *outbox) knowsLocked(tenant string) bool {
	_, known := o.tenants[tenant]
	return known
}

func (o *outbox) endLocked(b binding) {
	delete(o.bindings, b.Flow)
	o.noteFlowLocked(dataplane.Binding{Flow: b.Flow, Generation: b.Generation})
}

// sweepLocked forgets what has expired or lost its tenant.
func (o *outbox) sweepLocked(now time.Time) {
	o.nextSweep = now.Add(sweepEvery)
	for tenant, end := range o.holds {
		if !end.After(now) {
			delete(o.holds, tenant)
		} else if !o.knowsLocked(tenant) {
			delete(o.holds, tenant)
			o.noteHoldLocked(tenant) // It may be back before the card hears that it left.
		}
	}
	for _, b := range o.bindings {
		if !b.expires.After(now) || !o.knowsLocked(b.Tenant) {
			o.endLocked(b)
		}
	}
}

func (o *outbox) noteHoldLocked(tenant string) {
	if o.told != nil {
		o.untoldHolds[tenant] = struct{}{}
	}
}

func (o *outbox) noteFlowLocked(b dataplane.Binding) {
	if o.told == nil {
		return
	}
	o.untoldFlows[b.Flow] = b
	if len(o.untoldFlows) > len(o.bindings)+mostEndedFlows {
		o.restartLocked()
	}
}

// restart makes the next request a whole one.
func (o *outbox) restart() {
	o.change(func() {
		o.restartLocked()
		o.takenAt = time.Time{}
	})
}

func (o *outbox) restartLocked() { o.told, o.untoldHolds, o.untoldFlows = nil, nil, nil }

// take returns what the card has not been told, or nil. A call also says that the card has confirmed the last request.
func (o *outbox) take(now time.Time) *dpuv1.SyncRequest {
	request, from, to := o.takeChanges(now)
	if from != to {
		diff(from, to, request) // Outside the lock, as no state is ever altered.
	}
	return request
}

func (o *outbox) takeChanges(now time.Time) (request *dpuv1.SyncRequest, from, to *dataplane.State) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.told == o.state && len(o.untoldHolds)+len(o.untoldFlows) == 0 {
		o.takenAt = time.Time{}
		return nil, nil, nil
	}
	request = &dpuv1.SyncRequest{Whole: o.told == nil}
	if request.Whole {
		o.noteEverythingLocked(now)
	}
	for _, b := range o.untoldFlows {
		request.Bindings = append(request.Bindings, encodeBinding(b))
	}
	for tenant := range o.untoldHolds {
		request.Holds = append(request.Holds, &dpuv1.Hold{Tenant: tenant, RemainingNs: int64(max(o.holds[tenant].Sub(now), 0))})
	}
	from, o.told, o.takenAt = o.told, o.state, now
	o.forgetNotesLocked()
	return request, from, o.state
}

// noteEverythingLocked starts from a card that knows nothing.
func (o *outbox) noteEverythingLocked(now time.Time) {
	o.sweepLocked(now)
	o.told = &dataplane.State{}
	o.forgetNotesLocked()
	for tenant := range o.holds {
		o.noteHoldLocked(tenant)
	}
	for _, b := range o.bindings {
		o.noteFlowLocked(b.Binding)
	}
}

// forgetNotesLocked makes new maps, since a cleared one takes as long to walk as when it was largest.
func (o *outbox) forgetNotesLocked() {
	o.untoldHolds, o.untoldFlows = map[string]struct{}{}, map[dataplane.Flow]dataplane.Binding{}
}

// lag is how long the card has had a request without confirming it.
func (o *outbox) lag(now time.Time) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.takenAt.IsZero() {
		return 0
	}
	return now.Sub(o.takenAt)
}
