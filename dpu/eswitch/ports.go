package eswitch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
)

// Port is a physical port of the card, and the representor of the host's function behind it.
type Port struct {
	Uplink, Host string
}

var (
	uplinkName = regexp.MustCompile(`^p(\d+)$`)
	hostName   = regexp.MustCompile(`^(?:c\d+)?pf(\d+)$`) // Older drivers leave out the controller.
)

// FindPorts finds the card's ports by their phys_port_name, whatever their interfaces are called.
func FindPorts() ([]Port, error) { return findPorts(os.DirFS("/sys/class/net")) }

func findPorts(interfaces fs.FS) (ports []Port, err error) {
	entries, err := fs.ReadDir(interfaces, ".")
	if err != nil {
		return nil, fmt.Errorf("list the network interfaces: %w", err)
	}
	type function struct{ switchID, number string }
	var uplinks []function
	uplinkOf, hostOf := map[function]string{}, map[function]string{}
	for _, entry := range entries {
		read := func(file string) string {
			text, _ := fs.ReadFile(interfaces, path.Join(entry.Name(), file)) // It fails for what is no switch's port.
			return strings.TrimSpace(string(text))
		}
		name, switchID := read("phys_port_name"), read("phys_switch_id")
		if match := uplinkName.FindStringSubmatch(name); match != nil {
			uplinks = append(uplinks, function{switchID, match[1]})
			uplinkOf[function{switchID, match[1]}] = entry.Name()
		} else if match := hostName.FindStringSubmatch(name); match != nil {
			hostOf[function{switchID, match[1]}] = entry.Name()
		}
	}
	for _, uplink := range uplinks {
		if host, ok := hostOf[uplink]; ok {
			ports = append(ports, Port{uplinkOf[uplink], host})
		}
	}
	switch {
	case len(uplinks) == 0:
		return nil, errors.New("found no card: no interface has a phys_port_name such as p0; " +
			"run this on the BlueField's Arm cores, with the mlx5_core module loaded")
	case len(ports) == 0:
		return nil, fmt.Errorf("%s has no representor of the host, so the card is not in switchdev mode, or this is the host; "+
			"on the Arm cores, run `devlink dev eswitch set pci/ADDRESS mode switchdev` (`devlink dev` lists the addresses)",
			uplinkOf[uplinks[0]])
	}
	return ports, nil
}
