package loader

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/weir/weir/dataplane"
)

// identity is how a slot names its tenant across restarts. Zero marks a free slot.
type identity = [len(bpfSlot{}.Identity)]byte

func identityOf(name string) identity {
	digest := sha256.Sum256([]byte(name))
	return identity(digest[:])
}

func indexByIdentity(slots []bpfSlot) map[identity]uint32 {
	indexes := map[identity]uint32{}
	for i := range slots {
		if id := slots[i].Identity; id != (identity{}) {
			indexes[id] = uint32(i)
		}
	}
	return indexes
}

// tenant is a tenant with its slot.
type tenant struct {
	*dataplane.Tenant
	owner bpfOwner
}

// tenantTable gives out slots, and keeps them and the table of sources in step with the state.
type tenantTable struct {
	maps    *kernelMaps
	byName  map[string]tenant // nil until the first apply
	proxies []netip.Prefix
	// inherited are an earlier weir's slots, until the first apply claims or frees them.
	inherited map[identity]uint32
}

func adoptTenants(maps *kernelMaps) *tenantTable {
	return &tenantTable{maps: maps, inherited: indexByIdentity(maps.slots)}
}

// plan is a change worked out in full before anything is written.
type plan struct {
	tenants       []tenant // in the state's order
	byName        map[string]tenant
	taken         []bool // by slot
	changed       []int  // indexes into tenants
	sourcesDiffer bool
}

func (t *tenantTable) apply(state dataplane.State) error {
	p, err := t.plan(state)
	if err != nil {
		return err
	}
	swapSources := func() error { return nil }
	if p.sourcesDiffer {
		table, err := t.maps.newSourceTable(p.tenants, state.Proxies)
		if err != nil {
			return err
		}
		defer table.Close()
		swapSources = func() error { return t.maps.byName["sources"].Put(uint32(0), table) }
	}

	// Slots come first, so that the new table never leads to one that is not ready.
	clock := readClock()
	for _, i := range p.changed {
		configure(&t.maps.slots[p.tenants[i].owner.Slot], p.tenants[i], clock)
	}
	if err := swapSources(); err != nil {
		return fmt.Errorf("replace the table of sources: %w", err)
	}
	t.freeAllBut(p.taken)
	t.byName, t.proxies, t.inherited = p.byName, state.Proxies, nil
	return nil
}

func (t *tenantTable) plan(state dataplane.State) (*plan, error) {
	if len(state.Tenants) > len(t.maps.slots) {
		return nil, fmt.Errorf("%d tenants do not fit the kernel's %d slots; raise kernel.max_tenants and restart",
			len(state.Tenants), len(t.maps.slots))
	}
	p := &plan{
		tenants:       make([]tenant, len(state.Tenants)),
		byName:        make(map[string]tenant, len(state.Tenants)),
		taken:         make([]bool, len(t.maps.slots)),
		sourcesDiffer: t.byName == nil || !slices.Equal(t.proxies, state.Proxies),
	}
	withSources := 0
	for i := range state.Tenants {
		want := &state.Tenants[i]
		old, stays := t.byName[want.Name]
		if !stays {
			old = tenant{&dataplane.Tenant{}, t.inheritedOwner(want.Name)}
		}
		p.tenants[i] = tenant{want, old.owner}
		if old.owner != (bpfOwner{}) {
			p.taken[old.owner.Slot] = true
		}
		if !stays || old.Rates != want.Rates || old.Observe != want.Observe || old.SourcesShared != want.SourcesShared {
			p.changed = append(p.changed, i)
		}
		p.sourcesDiffer = p.sourcesDiffer || !slices.Equal(old.Sources, want.Sources)
		withSources += min(len(want.Sources), 1)
	}
	for _, old := range t.byName {
		withSources -= min(len(old.Sources), 1)
	}
	p.sourcesDiffer = p.sourcesDiffer || withSources != 0 // One with sources has left.
	return p, p.seat(t.maps.slots)
}

func (t *tenantTable) inheritedOwner(name string) bpfOwner {
	if len(t.inherited) == 0 {
		return bpfOwner{}
	}
	index, ok := t.inherited[identityOf(name)]
	if !ok {
		return bpfOwner{}
	}
	return bpfOwner{Slot: index, Generation: t.maps.slots[index].Generation}
}

// seat gives each newcomer the lowest slot that nobody keeps.
func (p *plan) seat(slots []bpfSlot) error {
	next := uint32(0)
	for i := range p.tenants {
		t := &p.tenants[i]
		if t.owner == (bpfOwner{}) {
			for p.taken[next] {
				next++
			}
			p.taken[next] = true
			// Skips the two generations that mean "no slot".
			generation := slots[next].Generation%(uint32(bpfOwnerlessOWNERLESS_PROXY)-1) + 1
			t.owner = bpfOwner{Slot: next, Generation: generation}
		}
		p.byName[t.Name] = *t
		if len(p.byName) <= i {
			return fmt.Errorf("tenant %q appears twice", t.Name)
		}
	}
	return nil
}

func (t *tenantTable) freeAllBut(taken []bool) {
	free := func(index uint32) {
		if !taken[index] {
			t.maps.slots[index].Identity = identity{}
		}
	}
	for _, old := range t.byName {
		free(old.owner.Slot)
	}
	for _, index := range t.inherited {
		free(index)
	}
}

// buckets lists a slot's buckets by meter.
func (s *bpfSlot) buckets() [bpfMeterMETERS]*bpfBucket {
	return [...]*bpfBucket{
		bpfMeterMETER_BYTES:       &s.Bytes,
		bpfMeterMETER_REQUESTS:    &s.Requests,
		bpfMeterMETER_CONNECTIONS: &s.Connections,
	}
}

// belongsTo reports whether a reference to the slot is still good.
func (s *bpfSlot) belongsTo(owner bpfOwner) bool {
	return s.Generation == owner.Generation && s.Identity != identity{}
}

func configure(slot *bpfSlot, t tenant, clock clock) {
	if slot.Generation != t.owner.Generation {
		// In this order, neither a crash nor a packet of the last tenant leaves anything to the next.
		slot.Identity = identity{}
		atomic.StoreUint32(&slot.Generation, t.owner.Generation)
		*slot = bpfSlot{Generation: t.owner.Generation}
		slot.Identity = identityOf(t.Name)
	}
	rates, flags := compileRates(t.Rates)
	if t.Observe {
		flags |= uint32(bpfFlagFLAG_OBSERVE)
	}
	if t.SourcesShared {
		flags |= uint32(bpfFlagFLAG_SOURCES_SHARED)
	}
	for meter, bucket := range slot.buckets() {
		change := rateChange{bucket.Rate, rates[meter], clock.ticks(slot.Flags), clock.ticks(flags)}
		if change.from != change.to {
			storeRate(&bucket.Rate, change.to)
			change.keepLevel(&bucket.FullAtTicks)
		}
	}
	atomic.StoreUint32(&slot.Flags, flags)
}

func (t *tenantTable) counts() map[string]dataplane.Counts {
	byName := map[string]dataplane.Counts{}
	for name, tenant := range t.byName {
		var counts dataplane.Counts
		addCounts(&counts, &t.maps.slots[tenant.owner.Slot].Counts)
		if counts != (dataplane.Counts{}) {
			byName[name] = counts
		}
	}
	return byName
}
