package store

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"strings"

	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"
)

var errDamaged = errors.New("the file is damaged")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w (%s)", errDamaged, fmt.Sprintf(format, args...))
}

// contain turns a panic or a memory fault into an error. bbolt trusts the pages that it maps, so
// that is how it meets a damaged one.
func contain(run func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("%v", cause)
		}
	}()
	return run()
}

// classifyOpening takes it that what neither the system nor the lock refused is the file's fault.
func classifyOpening(err error) error {
	_, fromSystem := errors.AsType[unix.Errno](err)
	if err == nil || fromSystem || errors.Is(err, bolterrors.ErrTimeout) || errors.Is(err, errDamaged) {
		return err
	}
	return damaged("%v", err)
}

// explain adds the file's path, and the fix.
func (f *File) explain(err error) error {
	var fix string
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errDamaged):
		fix = "; restore it from a backup, or move it away to start again with no budget spent and an empty ledger"
	case errors.Is(err, bolterrors.ErrTimeout):
		err, fix = errors.New("another weir is using it"), "; wait for that one to finish, or stop it"
	case isFull(err):
		fix = "; the disk is full, so free some space, or move `state` to a larger one"
	case errors.Is(err, fs.ErrPermission):
		fix = "; run this as the user that owns the file"
	case errors.Is(err, fs.ErrNotExist):
		fix = "; `weir run` makes it, so check that this is the state folder that weir ran with"
	}
	return fmt.Errorf("store %s: %w%s", f.path, err, fix)
}

// isFull goes by the text, since bbolt does not wrap the error when it cannot grow the file.
func isFull(err error) bool {
	return strings.Contains(err.Error(), unix.ENOSPC.Error()) || strings.Contains(err.Error(), unix.EDQUOT.Error())
}
