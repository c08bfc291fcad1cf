package dpu

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dataplane/conformance"
	"github.com/weir/weir/dpu/eswitch"
	"github.com/weir/weir/dpu/eswitch/cardtest"
	"github.com/weir/weir/testenv/netns"
)

// openOnCard returns a plane on a card between two hosts.
func openOnCard(t testing.TB, mode Mode, maxTenants int) (plane dataplane.DataPlane, hosts *netns.Pair) {
	hosts, card := cardtest.New(t)
	ports := []eswitch.Port{{Uplink: cardtest.Uplink, Host: cardtest.Host}}
	require.NoError(t, card.Do(func() (err error) {
		plane, err = Open(Options{eswitch.Options{Ports: ports, Software: true, Logger: quietly}, mode, maxTenants})
		return err
	}))
	t.Cleanup(func() { assert.NoError(t, plane.Close()) })
	return plane, hosts
}

// scenes keeps the cases to two at a time. With more, an emulated CPU sends slower than the rates that they measure.
var scenes = make(chan struct{}, 2)

// throughLink is a mode, as the host sees it.
type throughLink Mode

func (mode throughLink) Start(t *testing.T) (dataplane.DataPlane, *netns.Pair) {
	scenes <- struct{}{}
	t.Cleanup(func() { <-scenes })
	plane, hosts := openOnCard(t, Mode(mode), 8)
	return newCard(t).start(plane).connect(), hosts
}

func TestXDPModeConformsThroughTheLink(t *testing.T) {
	conformance.Run(t, throughLink(XDP), conformance.OnCard)
}

func TestXDPModeNamesItsFlagWhenFull(t *testing.T) {
	plane, _ := openOnCard(t, XDP, 1)
	assert.ErrorContains(t, plane.Apply(stateOf(2)), "raise the agent's --max-tenants")
}

func TestOldKernelGetsTheFix(t *testing.T) {
	assert.ErrorContains(t, checkKernelForXDP(5, 15), "install the BlueField's Ubuntu 24.04 image")
	assert.NoError(t, checkKernelForXDP(6, 1))
}
