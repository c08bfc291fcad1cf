package rig

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Pins is a BPF file system that is mounted nowhere. What weir pins there outlives weir, but not
// this process, however it ends.
type Pins struct {
	mount *os.File
}

// NewPins makes an empty one. It needs root.
func NewPins() (*Pins, error) {
	fd, err := mountBPF()
	if err != nil {
		return nil, fmt.Errorf("make a BPF file system: %w", err)
	}
	return &Pins{os.NewFile(uintptr(fd), "bpffs")}, nil
}

func mountBPF() (int, error) {
	fs, err := unix.Fsopen("bpf", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fs)
	if err := unix.FsconfigCreate(fs); err != nil {
		return 0, err
	}
	return unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, 0)
}

// Path is how any of root's processes reaches the file system.
func (p *Pins) Path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), p.mount.Fd()) }

// Close removes the file system and its pins.
func (p *Pins) Close() { p.mount.Close() }
