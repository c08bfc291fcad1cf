package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/dataplane"
)

// Reconciler keeps data planes at the desired state. Only Apply and Status wait for a plane.
type Reconciler struct {
	logger *slog.Logger
	queues []*queue

	mu            sync.Mutex
	state         dataplane.State
	sharedSources map[string]bool
}

// New returns a Reconciler with no planes.
func New(logger *slog.Logger) *Reconciler {
	return &Reconciler{logger: logger, sharedSources: map[string]bool{}}
}

// Add adds a plane. It must come before every other call.
func (r *Reconciler) Add(name string, plane dataplane.DataPlane) {
	r.queues = append(r.queues, newQueue(name, plane))
}

// Run sends holds and bindings to the planes until ctx ends.
func (r *Reconciler) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, q := range r.queues {
		running.Go(func() { q.run(ctx, r.desired, r.logger) })
	}
	running.Wait()
}

// Apply brings every plane to a policy. If one refuses, all stay as they were.
func (r *Reconciler) Apply(p *policy.Policy) error {
	next := Translate(p)
	for _, q := range r.queues {
		q.planeMu.Lock()
		defer q.planeMu.Unlock()
	}
	previous := r.replace(next)
	for i, q := range r.queues {
		if err := q.plane.Apply(r.desired()); err != nil {
			err = fmt.Errorf("%s: %w", q.name, err)
			r.replace(previous)
			for _, changed := range r.queues[:i] {
				err = errors.Join(err, changed.plane.Apply(r.desired()))
			}
			return err
		}
	}
	return nil
}

func (r *Reconciler) replace(next dataplane.State) (previous dataplane.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	previous, r.state = r.state, next
	return previous
}

// desired returns the policy's state, with what has been learned about sources.
func (r *Reconciler) desired() dataplane.State {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.state
	if len(r.sharedSources) > 0 {
		state.Tenants = slices.Clone(state.Tenants)
		for i := range state.Tenants {
			state.Tenants[i].SourcesShared = r.sharedSources[state.Tenants[i].Name]
		}
	}
	return state
}

// ShareSources says whether other tenants also send from a tenant's sources.
func (r *Reconciler) ShareSources(tenant string, shared bool) {
	r.mu.Lock()
	if shared {
		r.sharedSources[tenant] = true
	} else {
		delete(r.sharedSources, tenant)
	}
	r.mu.Unlock()
	r.enqueue(func(c *changes) { c.restate = true })
}

// Hold replaces a tenant's hold.
func (r *Reconciler) Hold(tenant string, remaining time.Duration) {
	end := time.Now().Add(remaining)
	r.enqueue(func(c *changes) { c.holds[tenant] = end })
}

// Bind binds a flow, or changes whether it is spared.
func (r *Reconciler) Bind(binding dataplane.Binding) {
	r.enqueue(func(c *changes) {
		if binding.Generation >= c.bindings[binding.Flow].Generation {
			c.bindings[binding.Flow] = binding
		}
	})
}

// Unbind ends a flow's binding.
func (r *Reconciler) Unbind(flow dataplane.Flow, generation uint64) {
	r.Bind(dataplane.Binding{Flow: flow, Generation: generation})
}

func (r *Reconciler) enqueue(edit func(*changes)) {
	for _, q := range r.queues {
		q.add(edit)
	}
}

// PlaneStatus is one plane's status, or why it has none.
type PlaneStatus struct {
	Name string
	dataplane.Status
	Err error
}

// Status asks each plane for its status.
func (r *Reconciler) Status() []PlaneStatus {
	statuses := make([]PlaneStatus, len(r.queues))
	for i, q := range r.queues {
		statuses[i].Name = q.name
		statuses[i].Status, statuses[i].Err = q.plane.Status()
	}
	return statuses
}
