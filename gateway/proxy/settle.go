package proxy

import "github.com/weir/weir/gateway/meter"

// settle closes the reservation. Only the first call counts.
func (x *exchange) settle(how meter.Ending) {
	if x.renewal == nil {
		return
	}
	x.renewal.Stop()
	x.renewal = nil
	if !x.call.Reached {
		how = meter.Failed
	}
	settlement := meter.Attempt{
		Request: &x.parsed, Reader: &x.reader, SentAt: x.sentAt, Status: x.status, Generating: x.generating, Preempted: x.call.Aborted(),
	}.Settlement(how)
	settlement.Overloaded = x.overloaded
	x.server.gate.Settle(x.decision.Reservation, settlement)
}
