package demo

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"sync"

	"github.com/weir/weir/loader"
	"github.com/weir/weir/testenv/load"
	"github.com/weir/weir/testenv/model"
	"github.com/weir/weir/testenv/netns"
	"github.com/weir/weir/testenv/rig"
)

const policy = `
proxy: {listen: %q}
pools: {main: {url: "http://%s"}}
tenants:
  quiet: {keys: [{{key "quiet"}}], limits: {tokens: 10k/s}}
  noisy: {keys: [{{key "noisy"}}], limits: ` + noisyLimits + `}
`

// stage is what both rounds run on: two namespaces, or else loopback.
type stage struct {
	Config
	hosts    netns.Pair
	serverIP netip.Addr
	weir     rig.Weir

	model        *netns.Process
	modelAddress string

	cleanups []func()
}

func (s *stage) open() error {
	dir, err := os.MkdirTemp("", "weir-demo")
	if err != nil {
		return err
	}
	s.onClose(func() { os.RemoveAll(dir) })
	s.weir = rig.Weir{Binary: s.Binary, Dir: dir}
	s.serverIP = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if s.Kernel {
		if err := s.openKernel(); err != nil {
			return err
		}
	}
	return s.startModel()
}

func (s *stage) openKernel() error {
	hosts, err := netns.NewPair()
	if err != nil {
		return err
	}
	s.onClose(hosts.Close)
	s.hosts, s.serverIP, s.weir.Host = *hosts, netns.ServerIPv4, hosts.Server
	if s.weir.Pins, err = loader.NewPrivatePins(); err != nil {
		return err
	}
	s.onClose(func() { s.weir.Pins.Close() })
	return nil
}

func (s *stage) onClose(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *stage) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func (s *stage) listen() (net.Listener, error) {
	return s.hosts.Server.Listen("tcp", netip.AddrPortFrom(s.serverIP, 0).String())
}

// freeAddresses returns two addresses on the server on which nothing listens.
func (s *stage) freeAddresses() (addresses [2]string, err error) {
	for i := range addresses {
		listener, err := s.listen()
		if err != nil {
			return addresses, err
		}
		defer listener.Close()
		addresses[i] = listener.Addr().String()
	}
	return addresses, nil
}

// startModel gives the model server a process of its own, so that its CPU is apart from the clients'.
func (s *stage) startModel() error {
	listener, err := s.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	socket, err := listener.(*net.TCPListener).File()
	if err != nil {
		return err
	}
	defer socket.Close()

	cmd := exec.Command(s.Binary, s.ModelArgs...)
	cmd.Stdin = socket
	if s.model, err = s.hosts.Server.Start(cmd); err != nil {
		return err
	}
	s.onClose(s.model.Kill)
	s.modelAddress = listener.Addr().String()
	return nil
}

// ServeModel is the demo's model server. Its standard input is the socket to listen on.
func ServeModel() error {
	listener, err := net.FileListener(os.Stdin)
	if err != nil {
		return fmt.Errorf("only `weir demo` runs this: %w", err)
	}
	return http.Serve(listener, model.New(speed))
}

func (s *stage) withoutWeir(ctx context.Context) (round, error) {
	r, err := s.measure(ctx, s.modelAddress, s.model.Pid)
	r.cpuCounted = "the model server"
	return r, err
}

func (s *stage) withWeir(ctx context.Context) (round, error) {
	proxy, err := s.startWeir(ctx)
	if err != nil {
		return round{}, err
	}
	r, err := s.measure(ctx, proxy, s.model.Pid, s.weir.Process.Pid)
	r.cpuCounted = "the model server and weir"
	if err == nil && s.Kernel {
		r.cpuCounted = "the model server, weir and its XDP program"
		r.kernel, err = s.weir.Scrape(ctx)
	}
	return r, err
}

func (s *stage) startWeir(ctx context.Context) (proxy string, err error) {
	addresses, err := s.freeAddresses()
	if err != nil {
		return "", err
	}
	proxy, s.weir.MetricsAddress = addresses[0], addresses[1]
	text := fmt.Sprintf(policy, proxy, s.modelAddress)
	if s.Kernel {
		text += "kernel: { {{xdp}} }\n"
	}
	if err := s.weir.WritePolicy(text); err != nil {
		return "", err
	}
	if err := s.weir.Start(ctx); err != nil {
		return "", err
	}
	s.onClose(s.weir.Process.Kill)
	return proxy, nil
}

// measure runs both tenants against address, and times the server's processes.
func (s *stage) measure(ctx context.Context, address string, pids ...int) (r round, err error) {
	r.cpu, err = load.MeasureCPU(s.hosts.Server, pids, func() {
		var running sync.WaitGroup
		for i, tenant := range tenants {
			running.Go(func() {
				client := load.NewClient(load.Target{URL: "http://" + address + model.ChatPath, Key: rig.Key(tenant.name), Dial: s.hosts.Client.DialContext})
				defer client.Close()
				tenant.plan.Duration = s.Round
				r.results[i] = client.Run(ctx, tenant.plan, request.Body())
			})
		}
		running.Wait()
	})
	if err != nil {
		return round{}, err
	}
	return r, ctx.Err()
}
