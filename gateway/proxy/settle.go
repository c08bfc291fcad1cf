package proxy

import (
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/quota"
)

// timePerToken judges the output of an abandoned request that showed none: 50 tokens a second.
const timePerToken = 20 * time.Millisecond

// ending is how an admitted request came to its end.
type ending int

const (
	completed ending = iota // the whole answer came
	failed                  // the model server gave no answer
	abandoned               // one side left, stalled or was preempted while the model was at work
)

// settle closes the reservation. Only the first call counts.
func (x *exchange) settle(how ending) {
	if x.renewal == nil {
		return
	}
	x.renewal.stop()
	x.renewal = nil
	settlement := x.settlement(how)
	settlement.Overloaded = x.overloaded
	x.server.gate.Settle(x.decision.Reservation, settlement)
}

func (x *exchange) settlement(how ending) admission.Settlement {
	if how == failed || !x.call.Reached {
		return admission.Settlement{}
	}
	if how == abandoned && !x.generating && x.call.Aborted() {
		return admission.Settlement{} // Preempted before the client had anything of use.
	}
	usage := quota.Usage{Input: x.parsed.Input}
	if x.status != 0 {
		var reported bool
		if usage, reported = x.reader.Usage(); reported {
			return admission.Settlement{Usage: usage}
		}
		if x.status >= http.StatusMultipleChoices {
			return admission.Settlement{}
		}
	}
	if how == abandoned && !x.parsed.Stream && !x.call.Aborted() {
		usage.Output = max(usage.Output, x.outputByTime())
	}
	return admission.Settlement{Usage: usage, Estimated: usage != quota.Usage{}}
}

func (x *exchange) outputByTime() quota.Tokens {
	each := quota.Tokens(time.Since(x.sentAt) / timePerToken)
	return min(each*quota.Tokens(x.parsed.Choices), x.parsed.MostOutput())
}

// chargeGrowth charges a stream as it goes, once it has outgrown its reservation.
func (x *exchange) chargeGrowth() {
	reserved := &x.decision.Reserved
	if usage, _ := x.reader.Usage(); usage.Output > reserved.Output {
		reserved.Output = usage.Output
		_ = x.server.gate.Renew(x.decision.Reservation, *reserved) // Even if it expired, Settle charges it.
	}
}

// renewal keeps a reservation alive from a timer, whatever its exchange is waiting for.
type renewal struct {
	mu    sync.Mutex
	timer *time.Timer
}

func startRenewal(gate *admission.Gate, id admission.ReservationID, every time.Duration) *renewal {
	r := new(renewal)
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

// stop may miss a renewal that is under way. That one finds the reservation settled, and is the last.
func (r *renewal) stop() { r.timer.Stop() }
