// Package netns makes network namespaces and the veths between them.
//
// A namespace has no name and no mount: only this process's descriptor keeps it, so the kernel
// removes it, with its interfaces, however the process ends. Nothing here touches the namespace
// in which the process started.
package netns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Namespace is a network namespace whose loopback interface is up. To run, dial, listen or start a
// process, a nil *Namespace stands for the caller's own, and needs no privilege.
type Namespace struct {
	// Netlink reads and changes the namespace's interfaces, from any goroutine.
	Netlink *netlink.Handle

	fd netns.NsHandle
}

// New makes a namespace. It needs root.
func New() (*Namespace, error) {
	ns := &Namespace{fd: netns.None()}
	if err := onThread(ns.create); err != nil {
		ns.Close()
		return nil, fmt.Errorf("make a network namespace (this needs root): %w", err)
	}
	return ns, nil
}

func (ns *Namespace) create() (err error) {
	if ns.fd, err = netns.New(); err != nil {
		return err
	}
	if ns.Netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
		return err
	}
	loopback, err := ns.Netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return ns.Netlink.LinkSetUp(loopback)
}

// Close lets go of the namespace. It ends with the last socket and process inside it.
func (ns *Namespace) Close() {
	if ns.Netlink != nil {
		ns.Netlink.Close()
	}
	if ns.fd.IsOpen() {
		ns.fd.Close()
	}
}

// Do runs f inside the namespace, on the calling goroutine. Goroutines that f starts are outside
// it, but a socket that f opens stays inside, whoever uses it.
func (ns *Namespace) Do(f func() error) error {
	if ns == nil {
		return f()
	}
	return onThread(func() error {
		if err := netns.Set(ns.fd); err != nil {
			return fmt.Errorf("enter network namespace: %w", err)
		}
		return f()
	})
}

// DialContext connects from inside the namespace. The host in address must be an IP address.
func (ns *Namespace) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return ns.Dialer(&net.Dialer{})(ctx, network, address)
}

// Dialer is DialContext with d's settings, such as its local address.
func (ns *Namespace) Dialer(d *net.Dialer) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = ns.Do(func() error {
			conn, err = d.DialContext(ctx, network, address)
			return err
		})
		return conn, err
	}
}

// Listen listens inside the namespace.
func (ns *Namespace) Listen(network, address string) (listener net.Listener, err error) {
	err = ns.Do(func() error {
		listener, err = net.Listen(network, address)
		return err
	})
	return listener, err
}

// onThread runs f, which may move its thread to another namespace, and then moves the thread back.
func onThread(f func() error) (err error) {
	runtime.LockOSThread()
	origin, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return fmt.Errorf("open the current network namespace: %w", err)
	}
	defer func() {
		defer origin.Close()
		if leaveErr := netns.Set(origin); leaveErr != nil {
			// The thread stays locked, so that no other goroutine runs in the wrong namespace.
			err = errors.Join(err, fmt.Errorf("leave network namespace: %w", leaveErr))
			return
		}
		runtime.UnlockOSThread()
	}()
	return f()
}
