package admission

import (
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/dataplane"
)

// sendBinding tells the kernel whose a bound connection is, and whether a hold should spare it.
func (g *Gate) sendBinding(now quota.Instant, c *Conn) {
	c.boundAt, c.spared = now, c.inFlight > 0 && c.account.held(now)
	g.enforcer.Bind(dataplane.Binding{Flow: c.flow, Tenant: c.account.name, Generation: c.generation, Spared: c.spared})
}

// keepBound renews a binding well before it expires.
func (g *Gate) keepBound(now quota.Instant, c *Conn) {
	if c != nil && c.bound && now.Sub(c.boundAt) > dataplane.BindingLife/2 {
		g.sendBinding(now, c)
	}
}

// restoreBinding sends a binding again. A held client has got through, so a stray SYN may have ended it.
func (g *Gate) restoreBinding(now quota.Instant, c *Conn) {
	if c != nil && c.bound {
		g.sendBinding(now, c)
	}
}

// withdraw ends a connection's binding, and keeps it from being bound again.
func (g *Gate) withdraw(c *Conn) {
	c.unbindable = true
	if !c.bound {
		return
	}
	if c.inFlight > 0 {
		c.account.removeBusy(c)
	}
	c.bound = false
	delete(g.bound, c)
	g.enforcer.Unbind(c.flow, c.generation)
}

func (g *Gate) withdrawIf(unsafe func(*Conn) bool) {
	for c := range g.bound {
		if unsafe(c) {
			g.withdraw(c)
		}
	}
}

// countInFlight spares a connection while it is busy and its tenant is held. While nobody is held,
// the kernel hears nothing of this.
func (g *Gate) countInFlight(now quota.Instant, c *Conn, change int) {
	if c == nil || !c.bound {
		return
	}
	c.inFlight += change
	switch a := c.account; {
	case c.inFlight == 0:
		a.removeBusy(c)
		if c.spared {
			g.sendBinding(now, c)
		}
	case c.inFlight == 1 && change > 0:
		c.busyIndex, a.busy = len(a.busy), append(a.busy, c)
		if a.held(now) {
			g.sendBinding(now, c)
		}
	}
}

func (a *account) removeBusy(c *Conn) {
	last := len(a.busy) - 1
	moved := a.busy[last]
	a.busy[c.busyIndex], moved.busyIndex = moved, c.busyIndex
	a.busy[last] = nil
	a.busy = a.busy[:last]
}
