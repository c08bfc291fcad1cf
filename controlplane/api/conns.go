package api

import (
	"container/list"
	"sync"
	"time"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/dataplane"
)

// maxConns bounds the table, since a gateway may never say that a connection has closed.
const maxConns = 1 << 17

// connTable finds the gate's Conn for a connection that another gateway holds. It forgets those
// that have been quiet for as long as a binding lives; and, when full, the quietest. That costs
// only the binding, which the connection's next call restores.
type connTable struct {
	gate     *admission.Gate
	capacity int

	mu     sync.Mutex
	byFlow map[dataplane.Flow]*list.Element
	byUse  list.List // of *connEntry, the quietest first
}

type connEntry struct {
	flow       dataplane.Flow
	generation uint64
	used       time.Time
	conn       *admission.Conn
	// closed entries stay, so that a late call cannot bind the connection again.
	closed bool
}

func newConnTable(gate *admission.Gate, capacity int) *connTable {
	return &connTable{gate: gate, capacity: capacity, byFlow: map[dataplane.Flow]*list.Element{}}
}

// open returns nil if the connection has closed, or a later one has its addresses.
func (t *connTable) open(now time.Time, flow dataplane.Flow, generation uint64) *admission.Conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	entry := t.touchLocked(now, flow, generation)
	if entry == nil || entry.closed {
		return nil
	}
	if entry.conn == nil {
		entry.conn = t.gate.Connect(flow)
	}
	return entry.conn
}

func (t *connTable) close(now time.Time, flow dataplane.Flow, generation uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if entry := t.touchLocked(now, flow, generation); entry != nil {
		entry.close()
	}
}

// touchLocked finds or makes the connection's entry. It returns nil for a superseded generation.
func (t *connTable) touchLocked(now time.Time, flow dataplane.Flow, generation uint64) *connEntry {
	for first := t.byUse.Front(); first != nil && now.Sub(entryOf(first).used) >= dataplane.BindingLife; first = t.byUse.Front() {
		t.forgetLocked(first)
	}
	if element, ok := t.byFlow[flow]; ok {
		switch entry := entryOf(element); {
		case generation < entry.generation:
			return nil
		case generation == entry.generation:
			entry.used = now
			t.byUse.MoveToBack(element)
			return entry
		}
		t.forgetLocked(element)
	}
	if len(t.byFlow) == t.capacity {
		t.forgetLocked(t.byUse.Front())
	}
	entry := &connEntry{flow: flow, generation: generation, used: now}
	t.byFlow[flow] = t.byUse.PushBack(entry)
	return entry
}

func (t *connTable) forgetLocked(element *list.Element) {
	entry := entryOf(element)
	entry.close()
	delete(t.byFlow, entry.flow)
	t.byUse.Remove(element)
}

func entryOf(element *list.Element) *connEntry { return element.Value.(*connEntry) }

func (e *connEntry) close() {
	if e.conn != nil {
		e.conn.Close()
	}
	e.conn, e.closed = nil, true
}
