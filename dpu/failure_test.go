package dpu

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPromiseACrashIsSafeInTheXDPMode(t *testing.T) {
	t.Parallel()
	s := newSite(t, XDP)
	s.survivesFailures(func() {}) // The kernel ends the holds with the process.
	assert.Regexp(t, `dpu +no +noisy, quiet, capped +the xdp mode runs on the card's cores`, s.Run("status"))
	s.stopsCleanly()
}

// survivesFailures breaks one thing after another, while the quiet tenant must lose nothing. It
// leaves the noisy tenant held.
func (s *site) survivesFailures(stopPost func()) {
	s.keepTalking()

	s.StartWeir(s.policy + tenants)
	assert.Zero(s.t, s.Metrics().Sum("weir_kernel_up", "plane=dpu"))
	s.holdNoisy()
	s.startAgent()
	s.converges("the first hold", noisyAddr, false)
	s.Await("the card's drops", func() bool {
		return s.Metrics().Sum("weir_kernel_packets_total", "plane=dpu", "tenant=noisy", "reason=hold") > 0
	})

	s.agent.Kill()
	stopPost()
	s.converges("the end of a killed agent's hold", noisyAddr, true)
	s.startAgent()
	s.converges("the hold, after the agent's restart", noisyAddr, false)

	s.setWire(false)
	require.NoError(s.t, s.Weir.WritePolicy(s.policy+tenants+capped))
	require.NoError(s.t, s.Weir.Process.Signal(syscall.SIGHUP))
	s.Await("a reload with the link cut", func() bool {
		metrics := s.Metrics()
		return metrics.Sum("weir_tenants") == 3 && metrics.Sum("weir_kernel_up", "plane=dpu") == 0
	})
	assert.False(s.t, s.connects(noisyAddr), "the hold lasts while the link is cut")
	assert.True(s.t, s.connects(cappedAddr), "the card has not heard of the cap")
	s.setWire(true)
	s.converges("the cap, after the link's repair", cappedAddr, false)

	s.Weir.Process.Kill()
	assert.False(s.t, s.connects(cappedAddr), "the rates outlast the host's daemon")
	s.StartWeir(s.policy + tenants + capped)
	s.converges("the end of a hold that the new daemon lacks", noisyAddr, true)
	assert.False(s.t, s.connects(cappedAddr), "the cap stays")
	s.holdNoisy()
	s.converges("the new daemon's hold", noisyAddr, false)
}

func (s *site) stopsCleanly() {
	require.NoError(s.t, s.agent.Signal(syscall.SIGTERM))
	require.NoError(s.t, s.agent.Wait())
	assert.True(s.t, s.connects(noisyAddr), "no hold outlasts the agent")
}

func TestIdleLinkIsMendedAfterTheAgentRestartedUnseen(t *testing.T) {
	t.Parallel()
	s := newSite(t, XDP)
	s.flags = append(s.flags, "--listen", ":7443")
	s.startAgent()
	s.StartWeir(s.policy + tenants)
	s.holdNoisy()
	s.converges("the hold", noisyAddr, false)

	s.setWire(false)
	s.agent.Kill()
	s.converges("the end of the hold", noisyAddr, true)
	s.startAgent()
	s.setWire(true)
	s.converges("the hold, after the link's repair", noisyAddr, false)
}
