package admission

import "github.com/weir/weir/controlplane/adapt"

// ObserveLoad takes one round of readings from an adaptive pool's servers. Call it every adapt.Interval.
func (g *Gate) ObserveLoad(pool string, load adapt.Load) {}

// FirstToken notes that the first token of a streamed answer has arrived.
func (g *Gate) FirstToken(id ReservationID) {}
