package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// What every guest has.
var (
	programs = []string{"iproute2", "busybox"}
	modules  = []string{"veth", "bridge", "sch_ingress", "cls_flower", "cls_matchall", "act_police", "act_mirred", "act_gact"}
)

// system is a cached folder with a kernel, and the files that a guest has whatever it tests.
type system string

func (s system) kernelImage() string { return filepath.Join(string(s), "vmlinuz") }
func (s system) root() string        { return filepath.Join(string(s), "root") }

// fetchSystem returns the machine's system, which the first call downloads.
func (m machine) fetchSystem(ctx context.Context) (system, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "weir-vm")
	contents := sha256.Sum256(fmt.Append(nil, kernelPackages[m.kernel], programs, modules))
	cached := filepath.Join(cache, fmt.Sprintf("%s-%x", m, contents[:4]))
	if _, err := os.Stat(cached); err == nil {
		return system(cached), nil
	}

	fmt.Fprintf(os.Stderr, "fetching Debian's %s kernel into %s\n", m, cached)
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(cache, "partial")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	staged := filepath.Join(scratch, "system")
	if err := m.assemble(ctx, system(staged), scratch); err != nil {
		return "", err
	}
	// Another run may have fetched the same meanwhile.
	if err := os.Rename(staged, cached); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return system(cached), nil
}

func (m machine) assemble(ctx context.Context, s system, scratch string) error {
	archive, err := newApt(ctx, filepath.Join(scratch, "apt"), m.arch)
	if err != nil {
		return err
	}
	kernel := filepath.Join(scratch, "kernel")
	release, err := archive.unpackKernel(ctx, kernelPackages[m.kernel]+m.arch, kernel)
	if err != nil {
		return err
	}
	if err := takeModules(ctx, kernel, release, filepath.Join(s.root(), "modules")); err != nil {
		return err
	}
	if err := archive.unpackPrograms(ctx, programs, s.root()); err != nil {
		return err
	}
	return errors.Join(
		os.RemoveAll(filepath.Join(s.root(), "usr", "share")),
		os.Rename(filepath.Join(kernel, "boot", "vmlinuz-"+release), s.kernelImage()),
	)
}

// takeModules moves modules and their dependencies out of an unpacked kernel, numbered in the
// order in which they load.
func takeModules(ctx context.Context, kernel, release, into string) error {
	if err := os.MkdirAll(into, 0o755); err != nil {
		return err
	}
	if _, err := output(exec.CommandContext(ctx, "/sbin/depmod", "--basedir", kernel, release)); err != nil {
		return err
	}
	args := []string{"--dirname", kernel, "--set-version", release, "--config", os.DevNull, "--show-depends", "--all"}
	steps, err := output(exec.CommandContext(ctx, "/sbin/modprobe", append(args, modules...)...))
	if err != nil {
		return err
	}
	taken := map[string]bool{}
	for step := range strings.Lines(steps) {
		file, loadable := strings.CutPrefix(strings.TrimSpace(step), "insmod ")
		if !loadable || taken[file] {
			continue
		}
		taken[file] = true
		if err := os.Rename(file, filepath.Join(into, fmt.Sprintf("%02d-%s", len(taken), filepath.Base(file)))); err != nil {
			return err
		}
	}
	// BusyBox loads a compressed module only after an attempt that the kernel logs as an error.
	_, err = output(exec.CommandContext(ctx, "find", into, "-name", "*.xz", "-exec", "unxz", "{}", "+"))
	return err
}
