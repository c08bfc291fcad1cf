package upstream

import (
	"context"
	"errors"
	"sync"
)

var errAborted = errors.New("the call was aborted")

// Abort makes the call fail, whatever it is waiting for, and every later Do with it. Any goroutine
// may call it, and it never waits. Unlike a context for each call, it costs no allocation.
func (call *Call) Abort() {
	b := &call.brake
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pulled = true
	if b.stops != nil {
		go b.stops.close() // Closing a socket waits for its reader to leave.
	}
}

// Aborted reports whether Abort has been called.
func (call *Call) Aborted() bool {
	b := &call.brake
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pulled
}

// brake is the part of a call that other goroutines may touch.
type brake struct {
	mu     sync.Mutex
	pulled bool
	stops  closer
}

// closer is a connection, or the making of one.
type closer interface{ close() }

type dialing context.CancelFunc

func (cancel dialing) close() { cancel() }

// attach says what Abort is to stop from now on, if anything. It fails if it comes too late.
func (b *brake) attach(c closer) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pulled {
		return errAborted
	}
	b.stops = c
	return nil
}
