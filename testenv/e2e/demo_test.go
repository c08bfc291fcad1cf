package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/netns"
	"github.com/weir/weir/testenv/rig/rigtest"
)

// demo is one run of `weir demo`.
type demo struct {
	*netns.Process
	t       *testing.T
	scratch string // Its TMPDIR, which also marks its children.
	output  strings.Builder
}

func startDemo(t *testing.T, user *syscall.Credential) *demo {
	t.Helper()
	s := newSite(t)
	scratch, err := os.MkdirTemp("", "demo") //nolint:usetesting // Another user cannot enter t.TempDir.
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(scratch) })
	require.NoError(t, os.Chmod(scratch, 0o777))

	d := &demo{t: t, scratch: scratch}
	cmd := exec.Command(rigtest.Binary(t), "demo", "--round", "3s")
	cmd.Env, cmd.Dir = []string{"TMPDIR=" + scratch}, scratch
	cmd.Stdout, cmd.Stderr = &d.output, &d.output
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	d.Process, err = s.Server.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(d.Kill)
	return d
}

// processes counts the demo and its children.
func (d *demo) processes() (count int) {
	files, _ := filepath.Glob("/proc/[0-9]*/environ") // The pattern is well formed.
	for _, file := range files {
		if environment, err := os.ReadFile(file); err == nil && strings.Contains(string(environment), d.scratch) {
			count++
		}
	}
	return count
}

func (d *demo) awaitProcesses(count int) {
	d.t.Helper()
	require.Eventually(d.t, func() bool { return d.processes() == count }, patience, 100*time.Millisecond)
}

func (d *demo) assertLeftNothing() {
	d.t.Helper()
	assert.Zero(d.t, d.processes())
	files, err := os.ReadDir(d.scratch)
	require.NoError(d.t, err)
	assert.Empty(d.t, files)
}

type demoRow struct {
	successes, refusals, errors, p50, p99 int
	drops                                 string
}

// finish waits for the demo, checks what it shows with or without root, and returns its second table.
func (d *demo) finish() (quiet, noisy demoRow) {
	d.t.Helper()
	require.NoError(d.t, d.Wait(), &d.output)
	d.t.Log(&d.output)
	d.assertLeftNothing()

	var rows []demoRow
	for _, match := range regexp.MustCompile(`(?m)^ +(?:quiet|noisy) +(\d.*)`).FindAllStringSubmatch(d.output.String(), -1) {
		var r demoRow
		_, err := fmt.Sscanf(match[1], "%d %d %d %d ms %d ms %s", &r.successes, &r.refusals, &r.errors, &r.p50, &r.p99, &r.drops)
		require.NoError(d.t, err)
		rows = append(rows, r)
	}
	require.Len(d.t, rows, 4)
	crowded, quiet, noisy := rows[0], rows[2], rows[3]
	assert.Less(d.t, 2*quiet.p50, crowded.p50)
	assert.Zero(d.t, quiet.refusals+quiet.errors)
	assert.Positive(d.t, noisy.refusals)
	assert.Len(d.t, regexp.MustCompile(`Server CPU: [1-9]\d* ms`).FindAllString(d.output.String(), -1), 2)
	return quiet, noisy
}

func TestDemoShowsTheFloodDroppedInTheKernel(t *testing.T) {
	quiet, noisy := startDemo(t, nil).finish()
	assert.Equal(t, "0", quiet.drops)
	assert.Regexp(t, `^[1-9]`, noisy.drops)
}

func TestDemoWithoutRootRunsTheGatewayTierAlone(t *testing.T) {
	const nobody = 65534
	d := startDemo(t, &syscall.Credential{Uid: nobody, Gid: nobody})
	_, noisy := d.finish()
	assert.Equal(t, "-", noisy.drops)
	assert.Contains(t, d.output.String(), "gateway tier alone")
}

func TestInterruptedDemoLeavesNothing(t *testing.T) {
	d := startDemo(t, nil)
	d.awaitProcesses(3) // The demo, the model server and weir.
	require.NoError(t, d.Signal(syscall.SIGINT))
	require.Error(t, d.Wait())
	assert.Contains(t, d.output.String(), "interrupted")
	d.assertLeftNothing()
}

func TestKilledDemoLeavesNoProcess(t *testing.T) {
	d := startDemo(t, nil)
	d.awaitProcesses(3)
	d.Kill()
	d.awaitProcesses(0)
}
