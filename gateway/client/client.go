// Package client makes a Go program one of weir's gateways, or one of its polite callers.
//
// A Client admits and settles requests over one stream, and its Meter does so for an http.Handler.
// A Transport is for the other side: it keeps a caller within its limits.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/weir/weir/controlplane/admission"
)

// ErrAway means that weir cannot be reached, has stalled or is stopping.
var ErrAway = errors.New("weir is away")

var errClosed = errors.New("the client is closed")

var reconnection = backoff{first: 50 * time.Millisecond, longest: 2 * time.Second}

// Options are a Client's choices. Each may be left out.
type Options struct {
	// FailOpen admits every request while weir is away, whatever its key, and reports its usage later.
	// Without it, Admit returns ErrAway.
	FailOpen bool
	// Timeout is how long weir may be silent before it counts as away. The default is 2 s.
	// A wait in one of weir's queues is not silence.
	Timeout time.Duration
	// MaxOwed is how many charges are kept while weir is away. The default is 100,000.
	MaxOwed int
	// Dial is passed to gRPC. Without credentials in it, the client speaks plaintext.
	Dial []grpc.DialOption
	// Logger hears of outages and of lost charges. The default is slog's.
	Logger *slog.Logger
}

// Client is a connection to one weir. It is safe for concurrent use.
type Client struct {
	target     string
	options    Options
	renewEvery time.Duration
	stop       context.CancelFunc
	tried      chan struct{} // closed once the first connection has been made or has failed
	stopped    chan struct{}

	// mu also guards the session's calls, the admissions and the debts.
	mu      sync.Mutex
	session *session // nil while weir is away
	cause   error    // why it is
	run     *run     // the latest that was reached
	open    map[string]*Admission
	owed    []*debt       // those that wait for a session
	unpaid  int           // those too that are on their way
	paid    chan struct{} // if not nil, closed when unpaid reaches zero
	lost    uint64
}

// run is one life of the weir process. Reservations and the ids of reports end with it.
type run struct {
	id string
	// drained says that it was stopping cleanly, and so charges what is left open.
	drained bool
}

// New returns a client of the weir at a gRPC target, such as unix:///run/weir/gateways.sock.
// It connects in the background, and again whenever it must, until Close.
func New(target string, options Options) *Client {
	return start(target, options, admission.RenewEvery)
}

func start(target string, options Options, renewEvery time.Duration) *Client {
	options.Timeout = cmp.Or(max(options.Timeout, 0), 2*time.Second)
	options.MaxOwed = cmp.Or(max(options.MaxOwed, 0), 100_000)
	options.Logger = cmp.Or(options.Logger, slog.Default()).With("weir", target)
	ctx, stop := context.WithCancel(context.Background())
	c := &Client{
		target: target, options: options, renewEvery: renewEvery, stop: stop,
		tried: make(chan struct{}), stopped: make(chan struct{}), open: map[string]*Admission{},
	}
	go c.stayConnected(ctx)
	return c
}

// Close sends what is owed, for as long as ctx allows, and disconnects. Settle every admission first.
func (c *Client) Close(ctx context.Context) error {
	err := c.Flush(ctx)
	c.stop()
	<-c.stopped
	return err
}

func (c *Client) stayConnected(ctx context.Context) {
	defer close(c.stopped)
	tried := sync.OnceFunc(func() { close(c.tried) })
	for failures := 0; ; failures++ {
		err := c.converse(ctx, func() {
			failures = 0
			tried()
		})
		if ctx.Err() != nil {
			err = errClosed
		} else if failures == 0 {
			c.options.Logger.Warn("weir is away", "fail_open", c.options.FailOpen, "error", err)
		}
		c.detach(err)
		tried()
		if sleep(ctx, reconnection.wait(failures)) != nil {
			return
		}
	}
}

// attach puts a session in use, and catches weir up on what it has missed.
func (c *Client) attach(s *session, runID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.run == nil || c.run.id != runID {
		c.run = &run{id: runID}
	}
	c.session = s
	owed := c.owed
	c.owed = nil
	for _, d := range owed {
		c.payLocked(d)
	}
	c.renewAllLocked()
}

func (c *Client) detach(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.session
	c.session, c.cause = nil, cause
	if s != nil {
		s.failLocked()
	}
}

func away(cause error) error { return fmt.Errorf("%w: %w", ErrAway, cause) }
