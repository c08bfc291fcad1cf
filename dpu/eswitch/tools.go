package eswitch

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/eswitch/tc"
)

func onCard(ports []Port, do func(*card) error) error {
	c, err := openCard(ports)
	if err != nil {
		return err
	}
	defer c.conn.Close()
	return do(c)
}

// ClearHolds ends the holds that a dead agent left. The rates stay.
func ClearHolds(ports []Port) error { return onCard(ports, (*card).clearHolds) }

// Remove removes all of weir's filters and police actions. The qdisc stays, as others may use it.
func Remove(ports []Port) error {
	return onCard(ports, func(c *card) error {
		if _, err := c.write(newRuleSet(0)); err != nil {
			return err
		}
		for index := range c.police {
			if err := c.awaitDeletePolice(index); err != nil {
				return err
			}
		}
		return nil
	})
}

// awaitDeletePolice waits for the kernel to free the filters that named the action.
func (c *card) awaitDeletePolice(index uint32) (err error) {
	for range 500 {
		if err = c.conn.DeletePolice(index); err == nil {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return fmt.Errorf("%w; a filter on another port may still use it", err)
}

// Trap makes the eSwitch hand TCP for the protected ports to the Arm cores, where XDP on the uplink
// sees it. It replaces weir's other rules, and changes only what differs, so call it again to
// restore it. With opts.Software it sets no trap: the kernel would take one as a drop.
func Trap(opts Options, protected []uint16) error {
	want := newRuleSet(0)
	for _, port := range protected {
		if opts.Software || port == 0 {
			continue
		}
		for _, anywhere := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
			want.filters[trap(netip.PrefixFrom(anywhere, 0), port)] = nil
		}
	}
	return onCard(opts.Ports, func(c *card) error { return c.writeAll(want) })
}

func trap(source netip.Prefix, port uint16) tc.Filter {
	return tc.Filter{Priority: gatePriority, Match: tc.Match{Source: source, DestinationPort: port}, Verdict: tc.Trap, HardwareOnly: true}
}

// Commands returns the tc commands that give a clean card the state, with the named tenants held.
// It touches nothing. For a state that Apply would refuse, it returns one comment that says why.
func Commands(opts Options, state dataplane.State, held []string) (commands []string) {
	m := newModel(opts)
	if err := m.apply(state); err != nil {
		return []string{"# " + err.Error()}
	}
	for _, name := range held {
		if t := m.tenants[name]; t != nil {
			t.hold(time.Time{}, time.Second)
			m.revise(t)
		}
	}
	var filters []tc.Filter
	for _, t := range m.choose() {
		filters = append(filters, t.rules...)
		for _, police := range t.police() {
			commands = append(commands, police.Command())
		}
	}
	slices.SortStableFunc(filters, safeOrder)
	for _, port := range opts.Ports {
		path := tc.Path{From: tc.Link{Name: port.Uplink}, To: tc.Link{Name: port.Host}}
		commands = append(commands, tc.IngressCommand(path.From))
		for i, f := range filters {
			commands = append(commands, f.Command(path, firstID+1+uint32(i)))
		}
	}
	return commands
}
