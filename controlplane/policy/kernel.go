package policy

import (
	"fmt"
	"strconv"
	"strings"
)

// DefaultMaxTenants is the kernel's room for tenants, unless the policy says otherwise.
const DefaultMaxTenants = 1 << 17

const (
	defaultPin       = "/sys/fs/bpf/weir"
	maxMaxTenants    = 1 << 22
	maxInterfaceName = 15 // IFNAMSIZ, less its NUL
)

var kernelSection = section[Kernel]{
	{key: "interfaces", example: "[eth0]", read: func(r *reader, f field, k *Kernel) { k.Interfaces = filledList(r, f, parseInterface) }},
	{key: "ports", read: func(r *reader, f field, k *Kernel) { k.Ports = filledList(r, f, parsePort) }},
	{key: "pin", read: func(r *reader, f field, k *Kernel) { set(r, f, &k.Pin, r.parsePath) }},
	{key: "max_tenants", read: func(r *reader, f field, k *Kernel) { set(r, f, &k.MaxTenants, parseMaxTenants) }},
	{key: "persist", read: func(r *reader, f field, k *Kernel) { set(r, f, &k.Persist, parseBool) }},
	{key: "unknown", read: func(r *reader, f field, k *Kernel) {
		var limits limitSet
		unknownSection.read(r, f, &limits)
		k.Unknown = limits.list()
	}},
}

var unknownSection = limitSettings((*reader).readKernelRate, Requests, Bytes, Connections)

func (r *reader) readKernel(f field, p *Policy) {
	p.Kernel = &Kernel{Pin: defaultPin, MaxTenants: DefaultMaxTenants}
	if port, _ := portOf(orZero(p.Proxy).Listen); port != 0 {
		p.Kernel.Ports = []uint16{port}
	}
	kernelSection.read(r, f, p.Kernel)
	if len(p.Kernel.Ports) == 0 && len(r.problems) == 0 {
		r.failf(f, "protects no port, and there is no proxy port to default to; add `ports: [8000]` with the server's port")
	}
}

// IsInterface reports whether an interface could have this name.
func IsInterface(name string) bool {
	return name != "" && len(name) <= maxInterfaceName && isWord(name) && !strings.ContainsAny(name, "/:")
}

func parseInterface(text string) (string, error) {
	if !IsInterface(text) {
		return "", fmt.Errorf("%s is not an interface's name; write one that `ip link` lists, or several as [eth0, eth1]", show(text))
	}
	return text, nil
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%s is not a port; write a number from 1 to 65535, or several as [80, 443]", show(text))
	}
	return uint16(port), nil
}

func parseMaxTenants(text string) (int, error) {
	count, err := positive(parseCount)(text)
	if count > maxMaxTenants {
		return 0, fmt.Errorf("%s is too many; write at most %d", show(text), maxMaxTenants)
	}
	return int(count), err
}
