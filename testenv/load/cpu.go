package load

import (
	"fmt"
	"io"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/weir/weir/testenv/netns"
)

// CPU is the processor time that a server side has used.
//
// On a veth, the receiver's softirq runs on the sender's time. So the XDP program, which the kernel
// bills to the client, is timed apart. The rest of the server's receive path (the driver, IP and
// TCP) is not counted, which favors a server that lets more packets in. The client's receive path
// for the server's answers is counted, unless the kernel accounts for interrupts apart.
type CPU struct {
	Processes time.Duration // User and system time of all their threads.
	XDP       time.Duration
}

// Total is the processes' time and the XDP program's.
func (c CPU) Total() time.Duration { return c.Processes + c.XDP }

// MeasureCPU returns what the processes use while work runs. If host is not nil, it also times the
// XDP program on that namespace's netns.Interface, if there is one.
func MeasureCPU(host *netns.Namespace, pids []int, work func()) (CPU, error) {
	var meter cpuMeter
	defer meter.close()
	if host != nil {
		if err := meter.watchXDP(host); err != nil {
			return CPU{}, fmt.Errorf("time the XDP program: %w", err)
		}
	}
	before, err := meter.read(pids)
	if err != nil {
		return CPU{}, err
	}
	work()
	after, err := meter.read(pids)
	return CPU{after.Processes - before.Processes, after.XDP - before.XDP}, err
}

type cpuMeter struct {
	program *ebpf.Program
	timing  io.Closer // The kernel times BPF programs while this is open.
}

func (m *cpuMeter) watchXDP(host *netns.Namespace) error {
	link, err := host.Netlink.LinkByName(netns.Interface)
	if err != nil {
		return err
	}
	xdp := link.Attrs().Xdp
	if xdp == nil || !xdp.Attached {
		return nil
	}
	if m.program, err = ebpf.NewProgramFromID(ebpf.ProgramID(xdp.ProgId)); err != nil {
		return err
	}
	m.timing, err = ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)
	return err
}

func (m *cpuMeter) read(pids []int) (cpu CPU, err error) {
	for _, pid := range pids {
		// This is clock_getcpuclockid(3). It is exact, where /proc/PID/stat counts in ticks.
		clock := int32(^pid<<3 | 2)
		var used unix.Timespec
		if err := unix.ClockGettime(clock, &used); err != nil {
			return CPU{}, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
		}
		cpu.Processes += time.Duration(used.Nano())
	}
	if m.program != nil {
		stats, err := m.program.Stats()
		if err != nil {
			return CPU{}, fmt.Errorf("read the XDP program's run time: %w", err)
		}
		cpu.XDP = stats.Runtime
	}
	return cpu, nil
}

func (m *cpuMeter) close() {
	if m.timing != nil {
		m.timing.Close()
	}
	if m.program != nil {
		m.program.Close()
	}
}
