package main

import (
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const onePass = "=== RUN   TestHold\r\n--- PASS: TestHold (0.41s)\r\nPASS\r\n"

func TestGuestThatRanSomethingAndSaysSoPasses(t *testing.T) {
	for _, console := range []string{
		onePass + guestPassed + "\r\n",
		"BenchmarkHold-2   \t     100\t  1052.5 ns/op\r\n" + guestPassed + "\r\n",
	} {
		assert.NoError(t, judge(strings.NewReader(console), io.Discard, false), console)
	}
}

func TestAnyOtherGuestFails(t *testing.T) {
	for console, cause := range map[string]string{
		"": "stopped before",
		onePass + "[ 3.1] Kernel panic - not syncing\r\n":              "stopped before",
		onePass + "    x_test.go:9: " + guestPassed + "\r\n":           "stopped before",
		onePass + guestFailed + "\r\n":                                 "tests failed",
		onePass + "    --- SKIP: TestRate/IPv6 (0s)\r\n" + guestPassed: "TestRate/IPv6",
		"testing: warning: no tests to run\r\nPASS\r\n" + guestPassed:  "no test ran",
	} {
		assert.ErrorContains(t, judge(strings.NewReader(console), io.Discard, false), cause, console)
	}
}

func TestOnlyVerboseOutputListsPasses(t *testing.T) {
	const failure = "    x_test.go:9: 3 drops\n--- FAIL: TestRate (0.10s)\n"
	var quiet, verbose strings.Builder
	require.Error(t, judge(strings.NewReader(onePass+failure), &quiet, false))
	require.Error(t, judge(strings.NewReader(onePass+failure), &verbose, true))
	assert.Equal(t, failure, quiet.String())
	assert.Contains(t, verbose.String(), "--- PASS: TestHold")
}

func TestPatternReachesTheGuestAsTyped(t *testing.T) {
	const pattern = `^Test(It's|"$HOME") \d*$`
	printed, err := output(exec.Command("sh", "-c", "printf %s "+quote(pattern)))
	require.NoError(t, err)
	assert.Equal(t, pattern, printed)
}
