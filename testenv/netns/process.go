package netns

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// Process is a child that cannot outlive this process, and so cannot keep a namespace alive.
type Process struct {
	*os.Process

	exited chan struct{}
	err    error
}

// Start starts cmd inside the namespace.
func (ns *Namespace) Start(cmd *exec.Cmd) (*Process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	cmd.SysProcAttr.Setpgid = true // Ctrl-C is for this process, which then ends its children in order.

	process := &Process{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the forking thread ends, so keep that thread for the child's life.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := ns.Do(cmd.Start)
		started <- err
		if err == nil {
			process.err = cmd.Wait()
			close(process.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	process.Process = cmd.Process
	return process, nil
}

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait waits for the process to end, and returns what exec.Cmd.Wait did.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}

// Kill sends SIGKILL, and waits for the process to end.
func (p *Process) Kill() {
	_ = p.Process.Kill() // It fails only if the process has ended already.
	<-p.exited
}
