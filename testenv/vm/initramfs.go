package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const weirPackage = "github.com/weir/weir/cmd/weir"

//go:embed init.sh
var initScript []byte

// buildInitramfs packs the system and the job's tests into a file in dir, and returns its path.
func (j job) buildInitramfs(ctx context.Context, system system, dir string) (string, error) {
	root := filepath.Join(dir, "root")
	plan, err := j.buildTests(ctx, filepath.Join(root, "tests"))
	if err != nil {
		return "", err
	}
	if j.withWeir {
		if _, err := j.goTool(ctx, "build", "-o", filepath.Join(root, "bin", "weir"), weirPackage); err != nil {
			return "", err
		}
		plan = "export WEIR_TEST_BINARY=/bin/weir\n" + plan
	}
	err = errors.Join(
		os.WriteFile(filepath.Join(root, "init"), initScript, 0o755),
		os.WriteFile(filepath.Join(root, "tests", "plan"), []byte(plan), 0o644),
	)
	if err != nil {
		return "", err
	}
	initramfs, err := os.Create(filepath.Join(dir, "initramfs"))
	if err != nil {
		return "", err
	}
	defer initramfs.Close()
	// The kernel unpacks one archive after another into the same tree.
	for _, tree := range []string{system.root(), root} {
		cpio := exec.CommandContext(ctx, "sh", "-c", "find . | cpio --quiet --create --format=newc --owner=0:0")
		cpio.Dir, cpio.Stdout, cpio.Stderr = tree, initramfs, os.Stderr
		if err := cpio.Run(); err != nil {
			return "", fmt.Errorf("pack %s: %w", tree, err)
		}
	}
	return initramfs.Name(), nil
}

// buildTests gives each package with tests a folder in dir, and returns the lines that run them.
func (j job) buildTests(ctx context.Context, dir string) (string, error) {
	const format = "{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.Dir}}{{end}}"
	listing, err := j.goTool(ctx, "list", append([]string{"-f", format}, j.packages...)...)
	if err != nil {
		return "", err
	}
	if listing == "" {
		return "", fmt.Errorf("no tests in %s", strings.Join(j.packages, " "))
	}
	var plan strings.Builder
	for line := range strings.Lines(listing) {
		name, source, _ := strings.Cut(strings.TrimSpace(line), " ")
		if _, err := j.goTool(ctx, "test", "-c", "-vet=off", "-o", filepath.Join(dir, name, "test"), name); err != nil {
			return "", err
		}
		err := os.CopyFS(filepath.Join(dir, name, "testdata"), os.DirFS(filepath.Join(source, "testdata")))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		// Only verbose output names the tests that were skipped.
		fmt.Fprintf(&plan, "run %s -test.v -test.timeout=%s -test.run=%s -test.bench=%s\n",
			quote(name), j.timeout, quote(j.run), quote(j.bench))
	}
	return plan.String(), nil
}

// goTool runs a go command for the guest. Leaving out symbols halves what the guest must unpack.
func (m machine) goTool(ctx context.Context, verb string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", append([]string{verb, "-tags=vm", "-buildvcs=false", "-ldflags=-s"}, args...)...)
	cmd.Env = append(os.Environ(), "GOARCH="+m.arch, "CGO_ENABLED=0")
	return output(cmd)
}

// quote makes text one word of a shell command.
func quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// output runs cmd, with its complaints on stderr, and returns what it printed.
func output(cmd *exec.Cmd) (string, error) {
	cmd.Stderr = os.Stderr
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return string(printed), nil
}
