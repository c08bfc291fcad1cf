//go:build vm

package dpu

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/dataplane/conformance"
	"github.com/weir/weir/testenv/need"
)

func TestESwitchModeConformsThroughTheLink(t *testing.T) {
	conformance.Run(t, throughLink(ESwitch), conformance.OnCard, conformance.HeadersOnly)
}

func TestPromiseACrashIsSafeInTheESwitchMode(t *testing.T) {
	s := newSite(t, ESwitch)
	defer func() {
		if t.Failed() {
			t.Log(s.tc("-s filter show dev p0 ingress"))
		}
	}()
	s.survivesFailures(func() {
		assert.False(t, s.connects(noisyAddr), "a filter has no clock")
		output, err := s.onCard("clear-holds")
		require.NoError(t, err, output)
	})

	s.tc("qdisc del dev p0 ingress")
	s.converges("the hold, after the qdisc's deletion", noisyAddr, false)
	assert.Regexp(t, `dpu +no +noisy, quiet, capped +its rules run in software`, s.Run("status"))

	s.stopsCleanly()
	assert.False(t, s.connects(cappedAddr), "the rates outlast the agent")
	output, err := s.onCard("detach")
	require.NoError(t, err, output)
	assert.True(t, s.connects(cappedAddr))
}

func TestSelftestFailsWithoutHardware(t *testing.T) {
	output, err := newSite(t, ESwitch).onCard("selftest")
	assert.Error(t, err)
	assert.Regexp(t, `p0 +IPv6 bytes +no +it runs in software`, output)
}

func TestXDPModeSaysWhenTheTrapIsRefused(t *testing.T) {
	s := newSite(t, XDP)
	s.flags = append(s.flags, "--software=false")
	s.startAgent()
	s.StartWeir(s.policy + tenants)
	s.Await("the refusal", func() bool {
		return strings.Contains(s.Run("status"), "dpu is not attached to p0: the eSwitch does not hand packets to XDP")
	})
	s.stopsCleanly()
}

func BenchmarkHoldInESwitch(b *testing.B) { benchmarkHold(b, ESwitch) }

func (s *site) tc(args string) string {
	output, err := s.runOnCard(exec.Command(need.Program(s.t, "tc"), strings.Fields(args)...))
	require.NoError(s.t, err, output)
	return output
}
