// Package need lets a test state what it requires of the machine. Where that is lacking the test
// is skipped, except in CI, where it fails.
package need

import (
	"os"
	"os/exec"
	"testing"
)

// Root requires the privileges to make namespaces and load BPF programs.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		lacking(t, "root")
	}
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		lacking(t, name+" on PATH; `make test` installs it")
	}
	return path
}

func lacking(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}
