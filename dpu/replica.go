package dpu

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/dpuv1"
)

// replica is the card's copy of the desired state, and the plane that enforces it.
type replica struct {
	plane      dataplane.DataPlane
	log        *slog.Logger
	complaints *rate.Sometimes
	// refusal is why the plane did not take state, or nil.
	refusal atomic.Pointer[error]
	// reading is held during the plane's Status, so that calls cannot pile up in one that hangs.
	reading chan struct{}

	mu    sync.Mutex
	state dataplane.State
	// held and bound are kept to end those that a whole request lacks.
	held  map[string]time.Time      // when each ends
	bound map[dataplane.Flow]uint64 // generations
}

func newReplica(plane dataplane.DataPlane, logger *slog.Logger) *replica {
	return &replica{
		plane: plane, log: logger, complaints: newComplaints(), reading: make(chan struct{}, 1),
		held: map[string]time.Time{}, bound: map[dataplane.Flow]uint64{},
	}
}

// update enforces a request that came at a given time, unless it is malformed or its stream has ended.
// Holds go last, so that no flow is held before it is spared.
func (r *replica) update(ctx context.Context, came time.Time, request *dpuv1.SyncRequest) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	state, bindings, err := r.decode(request)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if restates(request) {
		r.log.Info("the host sent its policy", "whole", request.Whole, "tenants", len(request.Tenants), "removed", len(request.RemovedTenants))
		r.apply(state)
	}
	if request.Whole {
		r.unbindAllBut(bindings)
		r.releaseAllBut(request.Holds)
	}
	for _, binding := range bindings {
		r.bind(binding)
	}
	for _, hold := range request.Holds {
		r.hold(hold.Tenant, came.Add(time.Duration(hold.RemainingNs)))
	}
	return nil
}

func (r *replica) decode(request *dpuv1.SyncRequest) (state dataplane.State, bindings []dataplane.Binding, err error) {
	bindings = make([]dataplane.Binding, len(request.Bindings))
	for i, m := range request.Bindings {
		if bindings[i], err = decodeBinding(m); err != nil {
			return state, nil, err
		}
	}
	if restates(request) {
		state, err = patch(r.state, request)
	}
	return state, bindings, err
}

// apply keeps even a state that the plane refuses, since the host's next change builds on it.
func (r *replica) apply(state dataplane.State) {
	r.state = state
	if err := r.plane.Apply(state); err != nil {
		r.refusal.Store(&err)
		r.log.Error("the host's policy could not be applied", "error", err)
	} else {
		r.refusal.Store(nil)
	}
	for tenant, end := range r.held {
		if time.Until(end) <= 0 {
			delete(r.held, tenant)
		}
	}
}

func (r *replica) unbindAllBut(bindings []dataplane.Binding) {
	kept := make(map[dataplane.Flow]uint64, len(bindings))
	for _, binding := range bindings {
		kept[binding.Flow] = binding.Generation
	}
	for flow, generation := range r.bound {
		if keptGeneration, stays := kept[flow]; !stays || keptGeneration != generation {
			r.bind(dataplane.Binding{Flow: flow, Generation: generation})
		}
	}
}

func (r *replica) releaseAllBut(holds []*dpuv1.Hold) {
	kept := make(map[string]bool, len(holds))
	for _, hold := range holds {
		kept[hold.Tenant] = true
	}
	for tenant := range r.held {
		if !kept[tenant] {
			r.hold(tenant, time.Time{})
		}
	}
}

// bind ends the binding if it has no tenant. The host has put each flow's generations in order.
func (r *replica) bind(binding dataplane.Binding) {
	if earlier := r.bound[binding.Flow]; binding.Tenant == "" || earlier > binding.Generation {
		delete(r.bound, binding.Flow)
		r.complain(r.plane.Unbind(binding.Flow, max(earlier, binding.Generation)))
	}
	if binding.Tenant != "" {
		r.bound[binding.Flow] = binding.Generation
		r.complain(r.plane.Bind(binding))
	}
}

func (r *replica) hold(tenant string, end time.Time) {
	r.held[tenant] = end
	r.complain(r.plane.Hold(tenant, max(time.Until(end), 0)))
}

// complain only logs, since the host's XDP has the same hold or binding.
func (r *replica) complain(err error) {
	if err != nil {
		r.complaints.Do(func() { r.log.Error("a hold or a binding is left to the host", "error", err) })
	}
}

func (r *replica) status(ctx context.Context) (*dpuv1.StatusResponse, error) {
	select {
	case r.reading <- struct{}{}:
		defer func() { <-r.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	current, err := r.plane.Status()
	if err != nil {
		return nil, err
	}
	response := encodeStatus(&current)
	if refusal := r.refusal.Load(); refusal != nil {
		response.Refusal = (*refusal).Error()
	}
	return response, nil
}
