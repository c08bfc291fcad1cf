package loader

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// The entries of a pin folder. weir touches no others.
const (
	mapsPrefix = "weir_maps_" // followed by the layout version
	stagedMaps = mapsPrefix + "staged"
	linkPrefix = "weir_link_" // followed by the interface; the same in every version
	mountMark  = "weir_mount" // says that weir mounted bpffs on this very folder

	systemBPFFS = "/sys/fs/bpf"
)

// pins is the folder that keeps maps and attachments alive without a process. It is locked while open.
type pins struct {
	dir  string
	lock *os.File
}

func openPins(dir string) (*pins, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := makeOnBPFFS(dir); err != nil {
		return nil, fmt.Errorf("prepare kernel.pin %s: %w", dir, err)
	}
	lock, err := lockFolder(dir, unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("another weir is running on %s; stop it first, or choose another kernel.pin", dir)
	} else if err != nil {
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return &pins{dir, lock}, nil
}

// lockFolder takes a lock that ends with the file, and so with the process.
func lockFolder(dir string, flags int) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|flags); err != nil {
		folder.Close()
		return nil, err
	}
	return folder, nil
}

func onBPFFS(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && uint32(fs.Type) == unix.BPF_FS_MAGIC
}

// makeOnBPFFS makes dir, and mounts bpffs if it must: in the usual place if dir is below that, else on dir.
func makeOnBPFFS(dir string) error {
	if strings.HasPrefix(dir, systemBPFFS+"/") {
		if _, err := mountBPFFS(systemBPFFS); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	mounted, err := mountBPFFS(dir)
	if !mounted {
		return err
	}
	return os.Mkdir(filepath.Join(dir, mountMark), 0o700)
}

func mountBPFFS(dir string) (mounted bool, err error) {
	if onBPFFS(dir) {
		return false, nil
	}
	// Two that start together must not each mount their own.
	covered, err := lockFolder(dir, 0)
	if err != nil {
		return false, err
	}
	defer covered.Close()
	if onBPFFS(dir) {
		return false, nil
	}
	if _, err := covered.Readdirnames(1); err == nil {
		return false, errors.New("mounting bpffs would hide the files in it; choose an empty folder, or one on bpffs")
	} else if !errors.Is(err, io.EOF) {
		return false, err
	}
	if err := unix.Mount("bpf", dir, "bpf", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=0700"); err != nil {
		return false, fmt.Errorf("mount bpffs on %s: %w", dir, err)
	}
	return true, nil
}

func (p *pins) mapsDir() string { return filepath.Join(p.dir, mapsPrefix+strconv.Itoa(layoutVersion)) }

func (p *pins) mapPath(name string) string { return filepath.Join(p.mapsDir(), name) }

// linkPath spells eth0.5 as eth0:5, since bpffs forbids dots and interface names have no colons.
func (p *pins) linkPath(iface string) string {
	return filepath.Join(p.dir, linkPrefix+strings.ReplaceAll(iface, ".", ":"))
}

func (p *pins) list(prefix string) (paths []string, err error) {
	entries, err := os.ReadDir(p.dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, filepath.Join(p.dir, entry.Name()))
		}
	}
	return paths, err
}

// inUse reports whether an earlier weir may have left something.
func (p *pins) inUse() bool {
	maps, mapsErr := p.list(mapsPrefix)
	links, linksErr := p.list(linkPrefix)
	return len(maps)+len(links) > 0 || mapsErr != nil || linksErr != nil
}

// replaceMaps stages the maps and then renames them, so that nobody ever adopts half a set.
// An older program keeps its own maps alive until it is replaced.
func (p *pins) replaceMaps(maps map[string]*ebpf.Map) error {
	staged := filepath.Join(p.dir, stagedMaps)
	if err := errors.Join(os.RemoveAll(staged), os.Mkdir(staged, 0o700)); err != nil {
		return err
	}
	for name, m := range maps {
		if err := m.Pin(filepath.Join(staged, name)); err != nil {
			return errors.Join(fmt.Errorf("pin map %s: %w", name, err), os.RemoveAll(staged))
		}
	}
	if err := p.removeAllBut(mapsPrefix, []string{staged}, os.RemoveAll); err != nil {
		return err
	}
	return os.Rename(staged, p.mapsDir())
}

func (p *pins) removeAllBut(prefix string, keep []string, remove func(path string) error) error {
	paths, err := p.list(prefix)
	for _, path := range paths {
		if !slices.Contains(keep, path) {
			err = errors.Join(err, remove(path))
		}
	}
	return err
}

// detachPinned detaches at once. Merely unpinned, a link would end some time later.
func detachPinned(path string) error {
	pinned, err := link.LoadPinnedLink(path, nil)
	if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	return errors.Join(pinned.Detach(), pinned.Unpin(), pinned.Close())
}

func (p *pins) close() error { return p.lock.Close() }

// remove detaches and unpins everything, and closes p.
func (p *pins) remove() error {
	defer p.close()
	if err := errors.Join(p.removeAllBut(linkPrefix, nil, detachPinned), p.removeAllBut(mapsPrefix, nil, os.RemoveAll)); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(p.dir, mountMark)); err == nil {
		if err := unix.Unmount(p.dir, unix.MNT_DETACH); err != nil {
			return fmt.Errorf("unmount %s: %w", p.dir, err)
		}
	}
	_ = os.Remove(p.dir) // It stays if it is somebody else's mount, or holds their pins.
	return nil
}
