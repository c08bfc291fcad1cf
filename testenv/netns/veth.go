package netns

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// End is one end of a veth.
type End struct {
	Namespace *Namespace
	Name      string
	Addresses []netip.Prefix
}

// Connect joins two namespaces with a veth, which carries traffic as soon as Connect returns.
// Either end takes an XDP program in native mode.
func Connect(a, b End) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = a.Name
	veth := netlink.NewVeth(attrs)
	veth.PeerName = b.Name
	veth.PeerNamespace = netlink.NsFd(b.Namespace.fd)

	if err := a.Namespace.Netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("make veth %s: %w", a.Name, err)
	}
	for _, step := range []func(End, netlink.Link) error{End.raise, End.awaitCarrier, End.assign} {
		for _, end := range []End{a, b} {
			link, err := end.Namespace.Netlink.LinkByName(end.Name)
			if err == nil {
				err = step(end, link)
			}
			if err != nil {
				return fmt.Errorf("set up veth %s: %w", end.Name, err)
			}
		}
	}
	return nil
}

func (e End) raise(link netlink.Link) error {
	return e.Namespace.Netlink.LinkSetUp(link)
}

// awaitCarrier waits for the kernel to notice that the peer is up. Until then it drops what is sent.
func (e End) awaitCarrier(link netlink.Link) (err error) {
	deadline := time.Now().Add(5 * time.Second)
	for link.Attrs().OperState != netlink.OperUp {
		if time.Now().After(deadline) {
			return errors.New("no carrier")
		}
		time.Sleep(time.Millisecond)
		if link, err = e.Namespace.Netlink.LinkByName(e.Name); err != nil {
			return err
		}
	}
	return nil
}

func (e End) assign(link netlink.Link) error {
	for _, prefix := range e.Addresses {
		ip := prefix.Addr()
		address := &netlink.Addr{
			IPNet: &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(prefix.Bits(), ip.BitLen())},
			Flags: unix.IFA_F_NODAD, // Duplicate detection would keep an IPv6 address unusable for a second.
		}
		if err := e.Namespace.Netlink.AddrAdd(link, address); err != nil {
			return fmt.Errorf("add %s: %w", prefix, err)
		}
	}
	return nil
}
