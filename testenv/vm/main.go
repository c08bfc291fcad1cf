// Command vm runs packages' tests on one of Debian's kernels, in QEMU.
//
//	go run ./testenv/vm -arch arm64 -kernel 6.12 [-run RE] [-bench RE] [-weir] [-v] PACKAGE...
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// job is one run of the command.
type job struct {
	machine
	packages   []string
	run, bench string
	timeout    time.Duration
	withWeir   bool
	verbose    bool
}

func main() {
	var j job
	flag.StringVar(&j.arch, "arch", "amd64", "amd64 or arm64")
	flag.StringVar(&j.kernel, "kernel", "6.12", "6.1 or 6.12")
	flag.StringVar(&j.run, "run", "", "run only the tests that match this `regexp`")
	flag.StringVar(&j.bench, "bench", "", "run the benchmarks that match this `regexp`")
	flag.DurationVar(&j.timeout, "timeout", 5*time.Minute, "fail if the tests take longer")
	flag.BoolVar(&j.withWeir, "weir", false, "give the guest a weir binary")
	flag.BoolVar(&j.verbose, "v", false, "list the tests that pass, too")
	flag.Parse()
	j.packages = flag.Args()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	start := time.Now()
	err := j.do(ctx)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "FAIL\t%s: %v\n", j.machine, err)
		os.Exit(1)
	}
	fmt.Printf("ok\t%s\t%s\n", j.machine, time.Since(start).Round(time.Second))
}

func (j job) do(ctx context.Context) error {
	if err := j.validate(); err != nil {
		return err
	}
	if len(j.packages) == 0 {
		return errors.New("no package to test; name one, such as ./loader")
	}
	system, err := j.fetchSystem(ctx)
	if err != nil {
		return fmt.Errorf("fetch Debian's packages: %w", err)
	}
	dir, err := os.MkdirTemp("", "weir-vm")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	initramfs, err := j.buildInitramfs(ctx, system, dir)
	if err != nil {
		return err
	}
	return j.boot(ctx, system.kernelImage(), initramfs)
}
