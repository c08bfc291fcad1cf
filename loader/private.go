package loader

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// PrivatePins is a BPF file system that is mounted nowhere. What is pinned there lasts only as long
// as this process, however that ends.
type PrivatePins struct {
	mount *os.File
}

// NewPrivatePins makes an empty one. It needs root.
func NewPrivatePins() (*PrivatePins, error) {
	fd, err := mountNowhere()
	if err != nil {
		return nil, fmt.Errorf("make a BPF file system: %w", err)
	}
	return &PrivatePins{os.NewFile(uintptr(fd), "bpffs")}, nil
}

func mountNowhere() (int, error) {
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
func (p *PrivatePins) Path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), p.mount.Fd()) }

// Close removes the file system and its pins.
func (p *PrivatePins) Close() error { return p.mount.Close() }
