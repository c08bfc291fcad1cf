package daemon

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	watchEvery = 100 * time.Millisecond
	// quietFor is how long a file must stay the same to count as whole. Half of a policy is often
	// a valid one, with fewer tenants or limits.
	quietFor = 500 * time.Millisecond
)

// version tells one state of a file from another. A file that cannot be reached has the zero version.
//
// It is polled, because a stat follows the path afresh each time. An inotify watch misses a swap of
// a symlink further up the path, and any change on a network file system.
type version struct {
	device, inode uint64
	size          int64
	changed       unix.Timespec // unlike the time of modification, no program can set it
}

func versionOf(path string) version {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return version{}
	}
	return version{device: stat.Dev, inode: stat.Ino, size: stat.Size, changed: stat.Ctim}
}

// quietFile follows the versions of one file.
type quietFile struct {
	latest version
	since  time.Time
}

// quiet reports whether the file has been at this version for long enough.
func (f *quietFile) quiet(now time.Time, current version) bool {
	if current != f.latest || f.since.IsZero() {
		f.latest, f.since = current, now
	}
	return now.Sub(f.since) >= quietFor
}
