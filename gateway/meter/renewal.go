package meter

import (
	"sync"
	"time"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/llm"
)

// Renewal keeps a reservation alive from a timer, whatever its gateway is waiting for.
type Renewal struct {
	mu    sync.Mutex
	timer *time.Timer
}

// StartRenewal renews a reservation until Stop.
func StartRenewal(gate *admission.Gate, id admission.ReservationID, every time.Duration) *Renewal {
	r := new(Renewal)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(every, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if gate.Renew(id, quota.Usage{}) == nil {
			r.timer.Reset(every)
		}
	})
	return r
}

// Stop may miss a renewal that is under way. That one finds the reservation settled, and is the last.
func (r *Renewal) Stop() { r.timer.Stop() }

// ChargeGrowth charges a stream as it goes, once it has outgrown its reservation.
func ChargeGrowth(gate *admission.Gate, decision *admission.Decision, reader *llm.Reader) {
	if usage, _ := reader.Usage(); usage.Output > decision.Reserved.Output {
		decision.Reserved.Output = usage.Output
		_ = gate.Renew(decision.Reservation, decision.Reserved) // Even if it expired, Settle charges it.
	}
}
