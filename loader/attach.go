package loader

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/weir/weir/dataplane"
)

// hook is the program's place on one interface.
type hook struct {
	pin    string
	link   link.Link // nil while not attached
	status dataplane.Attachment
}

// attach puts the program on these interfaces, and takes an earlier weir's off any others.
func (x *XDP) attach(interfaces []string) error {
	var pinned []string
	for _, name := range interfaces {
		h := &hook{pin: x.pins.linkPath(name), status: dataplane.Attachment{Interface: name}}
		if slices.Contains(pinned, h.pin) {
			continue
		}
		x.hooks, pinned = append(x.hooks, h), append(pinned, h.pin)
		if err := h.adopt(x.maps.program); err != nil {
			return err
		}
		if err := h.ensure(x.maps.program); err != nil {
			return err
		}
		x.log.Info("XDP attached", "interface", name, "mode", h.status.Mode, "adopted", x.maps.adopted)
	}
	return x.pins.removeAllBut(linkPrefix, pinned, detachPinned)
}

// adopt takes over a pinned link, and swaps its program in one step.
func (h *hook) adopt(program *ebpf.Program) error {
	pinned, err := link.LoadPinnedLink(h.pin, nil)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("adopt %s: %w", h.pin, err)
	}
	h.link = pinned
	if h.linkedIndex() == 0 {
		return nil
	}
	if err := pinned.Update(program); err != nil {
		return fmt.Errorf("replace the XDP program on %s: %w; run `weir detach` to start afresh", h.status.Interface, err)
	}
	return nil
}

// linkedIndex is the interface that the link is on, or zero if that is gone.
func (h *hook) linkedIndex() int {
	if h.link == nil {
		return 0
	}
	info, err := h.link.Info()
	if err != nil || info.XDP() == nil {
		return 0
	}
	return int(info.XDP().Ifindex)
}

// ensure attaches the program to whatever interface now has the name, unless it is there already.
func (h *hook) ensure(program *ebpf.Program) (err error) {
	h.status.Problem = ""
	if h.status.Mode, err = h.reattach(program); err != nil {
		err = fmt.Errorf("attach to interface %s: %w", h.status.Interface, err)
		h.status.Problem = err.Error()
	}
	return err
}

func (h *hook) reattach(program *ebpf.Program) (mode string, err error) {
	device, err := netlink.LinkByName(h.status.Interface)
	if err != nil {
		return "", fmt.Errorf("%w; `ip link` lists the names that kernel.interfaces may have", err)
	}
	index, xdp := device.Attrs().Index, device.Attrs().Xdp
	occupied := xdp != nil && xdp.Attached
	if occupied && h.linkedIndex() == index {
		if xdp.AttachMode == nl.XDP_ATTACHED_SKB {
			return "generic", nil
		}
		return "native", nil
	}
	if occupied {
		return "", fmt.Errorf("it already has the XDP program %s; remove that, or leave the interface out of kernel.interfaces",
			describeProgram(ebpf.ProgramID(xdp.ProgId)))
	}
	if h.link != nil {
		if err := errors.Join(h.close(), detachPinned(h.pin)); err != nil {
			return "", err
		}
	}

	mode, opts := "native", link.XDPOptions{Program: program, Interface: index, Flags: link.XDPDriverMode}
	attached, err := link.AttachXDP(opts)
	if err != nil {
		mode, opts.Flags = "generic", link.XDPGenericMode
		if attached, err = link.AttachXDP(opts); err != nil {
			return "", err
		}
	}
	if err := attached.Pin(h.pin); err != nil {
		return "", errors.Join(err, attached.Close())
	}
	h.link = attached
	return mode, nil
}

func describeProgram(id ebpf.ProgramID) string {
	if program, err := ebpf.NewProgramFromID(id); err == nil {
		defer program.Close()
		if info, err := program.Info(); err == nil {
			return fmt.Sprintf("%q (id %d)", info.Name, id)
		}
	}
	return fmt.Sprintf("with id %d", id) // Its name takes CAP_SYS_ADMIN.
}

// close lets go of the link, which its pin keeps attached.
func (h *hook) close() error {
	if h.link == nil {
		return nil
	}
	defer func() { h.link = nil }()
	return h.link.Close()
}
