package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type outcome struct {
	exit           int
	stdout, stderr string
}

// weir runs a whole command.
func weir(args ...string) outcome {
	var stdout, stderr bytes.Buffer
	e := &env{stdout: &stdout, stderr: &stderr, notify: func(chan<- os.Signal, ...os.Signal) {}}
	exit := e.execute(context.Background(), args)
	return outcome{exit, stdout.String(), stderr.String()}
}

func policyFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "weir.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func decode[T any](t *testing.T, got outcome) (value T) {
	t.Helper()
	require.Equal(t, exitDone, got.exit, got.stderr)
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &value))
	return value
}

func TestWrongUsageExitsWithTwo(t *testing.T) {
	for _, args := range [][]string{
		{"chek"}, {"check", "--jsn"}, {"check", "extra"}, {"status", "one", "two"}, {"check", "--config"}, {"run", "--log-level", "loud"},
	} {
		got := weir(args...)
		assert.Equal(t, exitUsage, got.exit, args)
		assert.Contains(t, got.stderr, "--help", args)
		assert.Empty(t, got.stdout, args)
	}
	assert.Equal(t, exitDone, weir("--help").exit)
}

func TestBadPolicyExitsWithOneAndSaysLineCauseAndFix(t *testing.T) {
	path := policyFile(t, "gateways: {listen: 'unix:s'}\ntenants:\n  chat:\n    limits: {requests: 600}\n")
	for _, command := range []string{"check", "run", "status"} {
		got := weir(command, "--config", path)
		assert.Equal(t, exitFailed, got.exit, command)
		assert.Regexp(t, "weir.yaml:4: .*600 has no period; write 600/s or 600/m", got.stderr, command)
		assert.Empty(t, got.stdout, command)
	}
}

func TestKeyIsNewAndMatchesItsLine(t *testing.T) {
	first := decode[keyReport](t, weir("key", "--json"))
	assert.Equal(t, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(first.Key))), first.Digest)
	assert.NotEqual(t, first.Key, decode[keyReport](t, weir("key", "--json")).Key)
	assert.Regexp(t, "\n  - sha256:[0-9a-f]{64}\n", weir("key").stdout)
}

func TestUsersTextCannotDriveTheTerminal(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\u202e\r\n\t\x7f\U000e0001é"
	const shown = `a\u001b[2J\u009b\u202e\u000d\u000a\u0009\u007f\udb40\udc01é`
	r := &statusReport{Tenants: []tenantStatus{{Name: "chat", Owner: hostile, Alerts: []alert{{Signal: "odd", Detail: hostile}}}}}

	var text, asJSON bytes.Buffer
	require.NoError(t, (&env{stdout: &text}).print(r))
	assert.Contains(t, text.String(), "  "+shown+"\n")
	assert.Contains(t, text.String(), "odd: "+shown+"\n")

	require.NoError(t, (&env{stdout: &asJSON, json: true}).print(r))
	assert.NotRegexp(t, "[\x1b\u009b\u202e\x7f]", asJSON.String())
	assert.Equal(t, hostile, decode[statusReport](t, outcome{stdout: asJSON.String()}).Tenants[0].Owner)

	assert.NotContains(t, weir("check", "--config", hostile).stderr, "\x1b")
}
