package eswitch

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sysfs(portNames map[string]string) fstest.MapFS {
	files := fstest.MapFS{"lo/mtu": {}}
	for name, portName := range portNames {
		files[name+"/phys_port_name"] = &fstest.MapFile{Data: []byte(portName + "\n")}
		files[name+"/phys_switch_id"] = &fstest.MapFile{Data: []byte("aabb\n")}
	}
	return files
}

func TestPortsAreFoundWhateverTheyAreCalled(t *testing.T) {
	ports, err := findPorts(sysfs(map[string]string{
		"eth0": "p0", "eth1": "p1", "eth2": "c1pf1", "eth3": "c1pf0", "eth4": "c1pf0vf0", "eth5": "pf0sf0",
	}))
	require.NoError(t, err)
	assert.Equal(t, []Port{{"eth0", "eth3"}, {"eth1", "eth2"}}, ports)
}

func TestWhatIsWrongWithTheMachineComesWithTheFix(t *testing.T) {
	_, err := findPorts(sysfs(nil))
	assert.ErrorContains(t, err, "run this on the BlueField's Arm cores")
	_, err = findPorts(sysfs(map[string]string{"eth0": "p0"}))
	assert.ErrorContains(t, err, "mode switchdev")
	assert.ErrorContains(t, checkRelease("5.15.0-1035-bluefield"), "Ubuntu 24.04")
	assert.Error(t, checkRelease("6.0.19"))
	assert.NoError(t, checkRelease("6.1.0-40-arm64"))
}
