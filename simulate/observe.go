package simulate

import (
	"time"

	"github.com/weir/weir/controlplane/adapt"
	"github.com/weir/weir/controlplane/admission"
)

// reportLoads stands in for the scraping of each server's metrics page.
func (w *world) reportLoads() {
	for _, pool := range w.gate.Policy().Pools {
		if pool.Adaptive != nil && len(pool.Adaptive.Metrics) > 0 {
			s := w.serverOf[pool]
			w.gate.ObserveLoad(pool.Name, adapt.Load{Waiting: float64(len(s.queue)), Running: float64(s.running())})
		}
	}
}

// observe records what `weir status` would show now.
func (w *world) observe() {
	for i, status := range w.gate.Pools() {
		pool := &w.result.Pools[i]
		pool.Seconds = append(pool.Seconds, Sample{Factor: status.Factor, InFlight: status.InFlight, Queued: status.Queued})
		w.noteAlerts(status.Alerts, "", "")
	}
	for _, name := range w.result.Tenants {
		if status, err := w.gate.Tenant(name); err == nil {
			w.noteAlerts(status.Alerts, name, status.Policy.Owner)
		}
	}
}

type alertKey struct{ signal, pool, tenant string }

type alertState struct {
	index    int // in the result
	lastSeen time.Duration
}

func (w *world) noteAlerts(alerts []admission.Alert, tenant, owner string) {
	for _, a := range alerts {
		key := alertKey{a.Signal, a.Pool, tenant}
		state := w.alerts[key]
		if state == nil {
			state = &alertState{index: len(w.result.Alerts), lastSeen: -never}
			w.alerts[key] = state
			w.result.Alerts = append(w.result.Alerts,
				Alert{Signal: a.Signal, Pool: a.Pool, Tenant: tenant, Owner: owner, First: w.now, Detail: a.Detail})
		}
		if w.now-state.lastSeen > time.Second {
			w.result.Alerts[state.index].Times++
		}
		state.lastSeen = w.now
	}
}
