package dpu

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cilium/ebpf/features"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/eswitch"
	"github.com/weir/weir/loader"
)

const (
	// retrapEvery is how soon a trap that somebody removed is restored.
	retrapEvery = 500 * time.Millisecond
	onTheCores  = "the xdp mode runs on the card's cores"
)

// cores is the XDP mode: the program on each uplink, and traps that make the eSwitch show it the packets.
type cores struct {
	*loader.XDP
	opts       eswitch.Options
	maxTenants int
	pins       *loader.PrivatePins

	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	state   dataplane.State
	trapErr error
}

func openCores(opts Options) (*cores, error) {
	version, err := features.LinuxVersionCode()
	if err != nil {
		return nil, fmt.Errorf("read the kernel's version: %w", err)
	}
	if err := checkKernelForXDP(version>>16, version>>8&0xff); err != nil {
		return nil, err
	}
	c := &cores{opts: opts.Options, maxTenants: opts.MaxTenants}
	// The program ends with the process, so not even SIGKILL leaves a hold behind.
	if c.pins, err = loader.NewPrivatePins(); err != nil {
		return nil, fmt.Errorf("%w; run `weir dpu` as root", err)
	}
	xdp := loader.Options{Pin: c.pins.Path() + "/weir", MaxTenants: opts.MaxTenants, Logger: opts.Logger}
	for _, port := range opts.Ports {
		xdp.Interfaces = append(xdp.Interfaces, port.Uplink)
	}
	// The other mode's rules go first.
	if err = removeTraps(c.opts); err == nil {
		c.XDP, err = loader.Open(xdp, dataplane.State{})
	}
	if err != nil {
		return nil, errors.Join(err, c.pins.Close())
	}
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	c.running.Go(func() { c.keepTraps(ctx) })
	return c, nil
}

func checkKernelForXDP(major, minor uint32) error {
	if major < 5 || major == 5 && minor < 18 {
		return fmt.Errorf("this is Linux %d.%d, and the xdp mode needs 5.18; install the BlueField's Ubuntu 24.04 image, or a later one", major, minor)
	}
	return nil
}

// removeTraps has nothing to do without an eSwitch, where every packet passes the cores anyway.
func removeTraps(opts eswitch.Options) error {
	if opts.Software {
		return nil
	}
	return eswitch.Remove(opts.Ports)
}

func (c *cores) keepTraps(ctx context.Context) {
	for tick := time.Tick(retrapEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			c.mu.Lock()
			c.trapLocked()
			c.mu.Unlock()
		}
	}
}

func (c *cores) trapLocked() {
	if c.opts.Software {
		return
	}
	err := eswitch.Trap(c.opts, c.state.Ports)
	if err != nil && c.trapErr == nil {
		c.opts.Logger.Warn("the eSwitch does not hand packets to XDP, so they are left to the host", "error", err)
	}
	c.trapErr = err
}

func (c *cores) Apply(state dataplane.State) error {
	if len(state.Tenants) > c.maxTenants {
		return fmt.Errorf("%d tenants do not fit the card's %d slots; raise the agent's --max-tenants", len(state.Tenants), c.maxTenants)
	}
	if err := c.XDP.Apply(state); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state = state
	c.trapLocked()
	return nil
}

func (c *cores) Status() (dataplane.Status, error) {
	status, err := c.XDP.Status()
	c.mu.Lock()
	state, trapErr := c.state, c.trapErr
	c.mu.Unlock()
	if trapErr != nil {
		for i := range status.Attachments {
			a := &status.Attachments[i]
			a.Mode, a.Problem = "", "the eSwitch does not hand packets to XDP: "+trapErr.Error()
		}
	}
	status.Offloads = make(map[string]dataplane.Offload, len(state.Tenants))
	for i := range state.Tenants {
		status.Offloads[state.Tenants[i].Name] = dataplane.Offload{Reason: onTheCores}
	}
	return status, err
}

func (c *cores) Close() error {
	c.stop()
	c.running.Wait()
	return errors.Join(removeTraps(c.opts), c.XDP.Close(), c.pins.Close())
}
