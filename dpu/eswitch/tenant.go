package eswitch

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/eswitch/tc"
)

// Filters are few and slow to add, so a hold reaches a tenant's bound flows only if it is the third
// in a row, each within a minute of the last, or is as long as several. And it reaches only the oldest.
const (
	repeatedHolds = 3
	repeatWindow  = time.Minute
	longHold      = 15 * time.Second
	mostHeldFlows = 128
)

// tenant is all that the plane knows of one tenant.
type tenant struct {
	config
	// flows are bound to the tenant. guests come from its sources, but are bound to others.
	flows, guests map[dataplane.Flow]*binding

	held      bool
	heldUntil time.Time
	streak    int
	timer     *time.Timer

	// rules are all the filters that the tenant needs now. The card gets all of them or none.
	rules []tc.Filter
	// offence grows with holds and drops, and fades.
	offence  float64
	dropping bool
	inBudget bool
	refusal  refusal
	counts   dataplane.Counts
}

// config is what follows from the desired state.
type config struct {
	dataplane.Tenant
	position int
	// sources are the tenant's own. nested are the others' and the proxies' directly inside them.
	sources, nested []netip.Prefix
	// connections and bytes are zero if the card has no such rate to enforce.
	connections, bytes tc.Police
	// leftOut says why a rate is not on the card.
	leftOut string
}

func (t *tenant) hold(now time.Time, remaining time.Duration) {
	if remaining > 0 && !t.held {
		if now.Sub(t.heldUntil) > repeatWindow {
			t.streak = 0
		}
		t.streak++
		t.offence++
	}
	if remaining >= longHold {
		t.streak = max(t.streak, repeatedHolds)
	}
	if remaining > 0 || t.held {
		t.held, t.heldUntil = remaining > 0, now.Add(remaining)
	}
}

func (t *tenant) holdsSources() bool { return t.held && !t.SourcesShared }
func (t *tenant) holdsFlows() bool   { return t.held && t.streak >= repeatedHolds }
func (t *tenant) hasRates() bool     { return t.connections.Index != 0 || t.bytes.Index != 0 }

// neededRules returns the tenant's filters, the same ones in the same order for the same facts.
func (t *tenant) neededRules(ports []uint16) (rules []tc.Filter) {
	if t.Observe || len(ports) == 0 {
		return nil
	}
	if len(t.sources) > 0 && (t.hasRates() || t.holdsSources()) {
		rules = t.exemptions()
		for _, source := range t.sources {
			rules = t.appendSourceRules(rules, source, ports)
		}
	}
	if t.holdsFlows() {
		held := oldestFirst(t.flows, func(b *binding) bool {
			return !b.Spared && slices.Contains(ports, b.Flow.Server.Port()) && (b.landlord != t || !t.holdsSources())
		})
		for _, b := range held[:min(len(held), mostHeldFlows)] {
			rules = append(rules, rule(stepHold, ofFlow(b.Flow, pushed)), gate(ofFlow(b.Flow, pushed)))
		}
	}
	return rules
}

// exemptions pass what comes from the tenant's sources but is not for its rules to judge.
func (t *tenant) exemptions() (rules []tc.Filter) {
	for _, prefix := range t.nested {
		rules = append(rules, rule(stepExempt, fromSource(prefix, tc.Flags{})))
	}
	// A SYN is never a binding's: it opens the port's next connection.
	for _, b := range oldestFirst(t.guests, func(*binding) bool { return true }) {
		rules = append(rules, rule(stepExempt, ofFlow(b.Flow, notSYN)))
	}
	if t.holdsSources() {
		for _, b := range oldestFirst(t.flows, func(b *binding) bool { return b.Spared && b.landlord == t }) {
			rules = append(rules, rule(stepPass, ofFlow(b.Flow, notSYN)))
		}
	}
	return rules
}

func (t *tenant) appendSourceRules(rules []tc.Filter, source netip.Prefix, ports []uint16) []tc.Filter {
	rules = append(rules, rule(stepPass, fromSource(source, tc.Flags{})))
	if t.connections.Index != 0 {
		rules = append(rules, policed(fromSource(source, syn), t.connections))
	}
	if t.bytes.Index != 0 {
		rules = append(rules, policed(fromSource(source, pushed), t.bytes))
	}
	if t.holdsSources() {
		rules = append(rules, rule(stepHold, fromSource(source, syn)), rule(stepHold, fromSource(source, pushed)))
	}
	for _, port := range ports {
		rules = append(rules, gate(tc.Match{Source: source, DestinationPort: port}))
	}
	return rules
}

// police returns the actions that the tenant's rules share.
func (t *tenant) police() []tc.Police {
	if len(t.sources) == 0 {
		return nil
	}
	return slices.DeleteFunc([]tc.Police{t.connections, t.bytes}, func(p tc.Police) bool { return p.Index == 0 })
}

func oldestFirst(flows map[dataplane.Flow]*binding, keep func(*binding) bool) (kept []*binding) {
	for _, b := range flows {
		if keep(b) {
			kept = append(kept, b)
		}
	}
	slices.SortFunc(kept, func(a, b *binding) int { return cmp.Compare(a.arrival, b.arrival) })
	return kept
}
