package policy

import (
	"fmt"
	"os"
	"path/filepath"
)

const (
	adminSocketName = "admin.sock"
	maxSocketPath   = 107 // sun_path, less its NUL
)

// AdminSocket returns the path of the socket on which a running weir answers its own commands.
func (p *Policy) AdminSocket() string { return filepath.Join(p.State, adminSocketName) }

func defaultState() string {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "weir")
	}
	// Root's folder does not depend on HOME, so that a service and `sudo weir status` agree on it.
	if home, err := os.UserHomeDir(); err == nil && os.Geteuid() != 0 {
		return filepath.Join(home, ".local", "state", "weir")
	}
	return "/var/lib/weir"
}

func (r *reader) parseState(text string) (string, error) {
	dir, err := r.parsePath(text)
	if err != nil {
		return "", err
	}
	return dir, checkSocketPath(filepath.Join(dir, adminSocketName))
}

func checkSocketPath(path string) error {
	if len(path) > maxSocketPath {
		return fmt.Errorf("the socket's path has %d bytes, and Linux allows %d; choose a shorter one", len(path), maxSocketPath)
	}
	return nil
}
