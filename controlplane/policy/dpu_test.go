package policy

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCardNeedsAnAddressMutualTLSAndTheKernel(t *testing.T) {
	const good = "kernel: {interfaces: eth0, ports: 80}\ndpu: {address: '192.168.100.2:7443', tls: {cert: a.pem, key: a.pem, ca: a.pem}}"
	path := filepath.Join(folderWith(t, map[string]string{"a.pem": ""}), "weir.yaml")
	parse := func(old, replacement string) (*Policy, error) {
		return Parse(path, []byte(strings.Replace(good, old, replacement, 1)+oneTenant))
	}
	for _, c := range []struct{ old, replacement, want string }{
		{"kernel:", "#", "add `kernel: {interfaces: [eth0]}`"},
		{":7443", "", "like 192.168.100.2:7443"},
		{":7443", ":0", "is not host:port"},
		{"192.168.100.2", "", "is not host:port"},
		{", ca: a.pem", "", "has no ca"},
		{", tls: {cert: a.pem, key: a.pem, ca: a.pem}", "", "has no tls"},
	} {
		_, err := parse(c.old, c.replacement)
		assert.ErrorContains(t, err, "weir.yaml:2: ")
		assert.ErrorContains(t, err, c.want)
	}

	before, err := parse("", "")
	require.NoError(t, err)
	moved, err := parse("7443", "7444")
	require.NoError(t, err)
	assert.ErrorContains(t, before.CheckReload(moved), "dpu: cannot change")
}
