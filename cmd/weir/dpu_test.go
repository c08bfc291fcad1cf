package main

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/certs"
)

func TestDryRunPrintsThePolicysCommands(t *testing.T) {
	path := policyFile(t, kernelPolicy)
	dryRun := func(args ...string) outcome {
		return weir(append([]string{"dpu", "--dry-run", "--config", path, "--port", "up0=host0"}, args...)...)
	}
	got := dryRun()
	require.Equal(t, exitDone, got.exit, got.stderr)
	assert.Regexp(t, `tc filter add dev up0 .*skip_sw.*10\.1\.0\.0/16.*police.*dev host0`, got.stdout)
	assert.NotContains(t, got.stdout, "10.2.0.0", "that tenant is only observed")
	assert.NotContains(t, dryRun("--software").stdout, "skip_sw")
	assert.Greater(t, len(decode[dryRunReport](t, dryRun("--held", "chat", "--json")).Commands), strings.Count(got.stdout, "\n"))
	assert.Contains(t, dryRun("--held", "chta").stderr, `no tenant "chta"`)
	assert.Contains(t, dryRun("--mode", "xdp").stderr, "only the eswitch mode")
}

func TestAgentsWrongFlagsSayWhatToWrite(t *testing.T) {
	for args, want := range map[string]string{
		"--mode tc":             "write eswitch or xdp",
		"--port p0":             "like p0=pf0hpf",
		"--port a=b --port a=c": "a is repeated",
		"--budget 0":            "at least 1",
		"selftset":              "unknown command",
	} {
		got := weir(append([]string{"dpu"}, strings.Fields(args)...)...)
		assert.Equal(t, exitUsage, got.exit, args)
		assert.Contains(t, got.stderr, want, args)
	}
}

func TestAgentRefusesToStartWithBadCertificates(t *testing.T) {
	authority := certs.New(t)
	own, other := authority.Issue(t), authority.Issue(t)
	start := func(key, ca string) string {
		return weir("dpu", "--port", "absent0=absent1", "--listen", "127.0.0.1:0", "--cert", own.CertFile, "--key", key, "--ca", ca).stderr
	}
	assert.Contains(t, start(other.KeyFile, authority.File), "give a certificate and its own key")
	assert.Contains(t, start(own.KeyFile, own.KeyFile), "has no certificate")
	assert.Contains(t, start(own.KeyFile, ""), "give --ca")
}

func TestUnitRunsRealCommands(t *testing.T) {
	unit, err := os.ReadFile("../../deploy/weir-dpu.service")
	require.NoError(t, err)
	flags := regexp.MustCompile(`FLAGS=(.*)`).FindStringSubmatch(string(unit))[1]
	lines := regexp.MustCompile(`(?m)^Exec\w+=\S+/weir (.*) \$FLAGS$`).FindAllStringSubmatch(string(unit), -1)
	require.Len(t, lines, 2)
	for _, line := range lines {
		command, rest, err := rootCommand(&env{}).Find(strings.Fields(line[1] + " " + flags))
		require.NoError(t, err)
		assert.Equal(t, "weir "+line[1], command.CommandPath())
		assert.NoError(t, command.ParseFlags(rest))
	}
}

func TestCheckLoadsTheCardsCertificatesAndOpensNoConnection(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	authority := certs.New(t)
	host := authority.Issue(t)
	check := func(ca string) outcome {
		return weir("check", "--config", policyFile(t, fmt.Sprintf(
			"dpu: {address: '%s', tls: {cert: %s, key: %s, ca: %s}}%s", listener.Addr(), host.CertFile, host.KeyFile, ca, kernelPolicy)))
	}
	assert.Contains(t, check(authority.File).stdout, listener.Addr().String()+" was not contacted")
	assert.Regexp(t, "dpu: .* has no certificate", check(host.KeyFile).stderr)

	require.NoError(t, listener.SetDeadline(time.Now().Add(20*time.Millisecond)))
	_, err = listener.Accept()
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestStatusGroupsTenantsByWhyTheyAreNotInHardware(t *testing.T) {
	r := &statusReport{Tenants: []tenantStatus{{Name: "chat", Offloads: []offload{{Plane: "dpu", InHardware: true}}}}}
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		r.Tenants = append(r.Tenants, tenantStatus{Name: name, Offloads: []offload{{Plane: "dpu", Reason: "over budget"}}})
	}
	assert.Equal(t, [][]string{{"dpu", "yes", "chat", ""}, {"dpu", "no", "a, b, c and 2 more", "over budget"}}, r.offloadRows())
}
