package tc

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Conn talks to the kernel, in the network namespace of the thread that dialled it.
// It is for one goroutine at a time.
type Conn struct {
	// Writes counts the requests to change a filter or an action.
	Writes int

	socket *nl.SocketHandle
	links  *netlink.Handle
}

// Dial opens a Conn.
func Dial() (*Conn, error) {
	socket, err := nl.GetNetlinkSocketAt(netns.None(), netns.None(), unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	links, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err == nil {
		err = socket.SetExtAck(true) // A driver gives its reason for a refusal only this way.
	}
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	return &Conn{socket: &nl.SocketHandle{Socket: socket}, links: links}, nil
}

// Close closes the Conn. What it installed stays.
func (c *Conn) Close() {
	c.socket.Close()
	c.links.Close()
}

func (c *Conn) request(kind, flags int, parts ...nl.NetlinkRequestData) ([][]byte, error) {
	request := nl.NewNetlinkRequest(kind, flags)
	request.Data, request.Sockets = parts, map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: c.socket}
	return request.Execute(unix.NETLINK_ROUTE, 0)
}

func (c *Conn) write(kind, flags int, parts ...nl.NetlinkRequestData) ([][]byte, error) {
	c.Writes++
	return c.request(kind, flags|unix.NLM_F_ACK, parts...)
}

// Link finds an interface.
func (c *Conn) Link(name string) (Link, error) {
	link, err := c.links.LinkByName(name)
	if err != nil {
		return Link{}, fmt.Errorf("find interface %q: %w", name, err)
	}
	return Link{name, link.Attrs().Index}, nil
}

// AddIngress gives the interface an ingress qdisc, unless it has that or clsact.
func (c *Conn) AddIngress(link Link) error {
	// Without the handle, the kernel would replace a clsact qdisc, and so remove its filters.
	attrs := netlink.QdiscAttrs{LinkIndex: link.Index, Parent: netlink.HANDLE_INGRESS, Handle: netlink.MakeHandle(0xffff, 0)}
	err := c.links.QdiscAdd(&netlink.Ingress{QdiscAttrs: attrs})
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add an ingress qdisc to %s: %w", link.Name, err)
	}
	return nil
}

// AddFilter installs a filter, and returns it as the kernel took it.
func (c *Conn) AddFilter(path Path, f Filter, handle uint32) (InstalledFilter, error) {
	parts := append(filterAddress(path.From, f.Chain, f.Priority, f.protocol(), handle), f.options(path.To))
	echo, err := c.write(unix.RTM_NEWTFILTER, unix.NLM_F_CREATE|unix.NLM_F_EXCL|unix.NLM_F_ECHO, parts...)
	if err != nil {
		return InstalledFilter{}, fmt.Errorf("add a filter at pref %d of chain %d on %s: %w", f.Priority, f.Chain, path.From.Name, err)
	}
	return echoed(echo, InstalledFilter{Filter: f, Handle: handle}), nil
}

// DeleteFilter removes a filter if it is there, and returns its last Stats.
func (c *Conn) DeleteFilter(link Link, f InstalledFilter) (Stats, error) {
	echo, err := c.write(unix.RTM_DELTFILTER, unix.NLM_F_ECHO, filterAddress(link, f.Chain, f.Priority, 0, f.Handle)...)
	// EINVAL is for a chain or a qdisc that is gone.
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINVAL) {
		return f.Stats, fmt.Errorf("remove filter %#x from %s: %w", f.Handle, link.Name, err)
	}
	return echoed(echo, f).Stats, nil
}

// HasFilter reports whether the kernel can find the filter.
func (c *Conn) HasFilter(link Link, f InstalledFilter) bool {
	_, err := c.request(unix.RTM_GETTFILTER, 0, filterAddress(link, f.Chain, f.Priority, 0, f.Handle)...)
	return err == nil
}

func echoed(echo [][]byte, otherwise InstalledFilter) InstalledFilter {
	if filters := decodeFilters(echo); len(filters) > 0 {
		return filters[0]
	}
	return otherwise
}

func decodeFilters(messages [][]byte) (filters []InstalledFilter) {
	for _, message := range messages {
		if f, ok := decodeFilter(message); ok {
			filters = append(filters, f)
		}
	}
	return filters
}

// Filters lists a chain's flower filters at one priority, or at all if that is zero.
func (c *Conn) Filters(link Link, chain uint32, priority uint16) ([]InstalledFilter, error) {
	messages, err := c.request(unix.RTM_GETTFILTER, unix.NLM_F_DUMP, filterAddress(link, chain, priority, 0, 0)...)
	if err != nil {
		return nil, fmt.Errorf("list the filters of %s: %w", link.Name, err)
	}
	return decodeFilters(messages), nil
}

// SetPolice makes a police action, or changes it under the filters that share it.
func (c *Conn) SetPolice(p Police) error {
	table, action := policeTable()
	p.encode(action)
	_, err := c.write(unix.RTM_NEWACTION, unix.NLM_F_CREATE|unix.NLM_F_REPLACE, &nl.TcActionMsg{}, table)
	if p.HardwareOnly && errors.Is(err, unix.EINVAL) { // So the kernel says that no driver took it.
		return fmt.Errorf("set police action %d: %w in hardware (%w)", p.Index, unix.EOPNOTSUPP, err)
	}
	if err != nil {
		return fmt.Errorf("set police action %d: %w", p.Index, err)
	}
	return nil
}

// DeletePolice removes a police action if it is there. It fails with EPERM while a filter names the
// action, and for a moment after the last one was removed.
func (c *Conn) DeletePolice(index uint32) error {
	table, action := policeTable()
	action.AddRtAttr(nl.TCA_ACT_INDEX, nl.Uint32Attr(index))
	if _, err := c.write(unix.RTM_DELACTION, 0, &nl.TcActionMsg{}, table); err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("remove police action %d: %w", index, err)
	}
	return nil
}

// Police lists the namespace's police actions.
func (c *Conn) Police() (police []InstalledPolice, err error) {
	table, _ := policeTable()
	messages, err := c.request(unix.RTM_GETACTION, unix.NLM_F_DUMP, &nl.TcActionMsg{}, table,
		nl.NewRtAttr(unix.TCA_ROOT_FLAGS, bitfield(largeDump)))
	if err != nil {
		return nil, fmt.Errorf("list the police actions: %w", err)
	}
	for _, message := range messages {
		for _, action := range attributes(message[nl.SizeofTcActionMsg:]).get(nl.TCA_ACT_TAB).all() {
			police = append(police, decodePolice(action))
		}
	}
	return police, nil
}
