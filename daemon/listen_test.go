package daemon

import (
	"crypto/tls"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/controlplane/api/weirv1"
	"github.com/weir/weir/testenv/certs"
)

func openError(path string) error {
	_, err := Open(path, slog.New(slog.DiscardHandler))
	return err
}

func TestSocketsAreClosedToOthersAndRemovedAtTheEnd(t *testing.T) {
	d := start(t, policyFile(t, chatPolicy("1/h")))
	for service, want := range map[Service]fs.FileMode{Admin: 0o600, Gateways: 0o660} {
		info, err := os.Stat(d.Addr(service).String())
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode().Perm(), service)
	}
	d.stop()
	require.NoError(t, d.wait())
	assert.NoFileExists(t, d.Addr(Admin).String())
	assert.NoFileExists(t, d.Addr(Gateways).String())
}

func TestSecondWeirIsRefusedAndTheFirstGoesOn(t *testing.T) {
	path := policyFile(t, chatPolicy("1/h"))
	first := start(t, path)
	assert.ErrorContains(t, openError(path), "another weir is running on")

	write(t, path+"2", strings.Replace(chatPolicy("1/h"), "state: state", "state: second", 1))
	assert.ErrorContains(t, openError(path+"2"), "another program is listening on")
	assert.True(t, first.admit().Admitted)
}

func TestSocketsLeftByACrashAreReplaced(t *testing.T) {
	path := policyFile(t, chatPolicy("1/h"))
	require.NoError(t, os.Mkdir(filepath.Join(filepath.Dir(path), "state"), 0o700))
	for _, name := range []string{"gateways.sock", "state/admin.sock"} {
		stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(filepath.Dir(path), name)})
		require.NoError(t, err)
		stale.SetUnlinkOnClose(false)
		require.NoError(t, stale.Close())
	}
	assert.True(t, start(t, path).admit().Admitted)
}

func TestFileInASocketsPlaceIsKept(t *testing.T) {
	path := policyFile(t, chatPolicy("1/h"))
	file := filepath.Join(filepath.Dir(path), "gateways.sock")
	write(t, file, "precious")
	assert.ErrorContains(t, openError(path), "is not a socket")
	assert.FileExists(t, file)
}

func TestFailedStartReleasesWhatItTook(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	path := policyFile(t, strings.Replace(chatPolicy("1/h"), "127.0.0.1:0", taken.Addr().String(), 1))
	assert.ErrorContains(t, openError(path), "stop the program that has the port")

	write(t, path, chatPolicy("1/h"))
	assert.True(t, start(t, path).admit().Admitted)
}

func TestGatewayOverTCPMustShowACertificateOfTheAuthority(t *testing.T) {
	authority := certs.New(t)
	server := authority.Issue(t)
	d := start(t, policyFile(t, strings.Replace(chatPolicy("1/h"), `"unix:gateways.sock"`,
		fmt.Sprintf(`"127.0.0.1:0", tls: {cert: %q, key: %q, ca: %q}`, server.CertFile, server.KeyFile, authority.File), 1)))
	admit := func(security credentials.TransportCredentials) codes.Code {
		_, err := weirv1.NewGatewayClient(d.dial(Gateways, security)).Admit(t.Context(), &weirv1.AdmitRequest{Tenant: "chat"})
		return status.Code(err)
	}
	stranger, forged := certs.New(t).Issue(t), authority.Client()
	forged.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &stranger.Certificate, nil }

	assert.Equal(t, codes.OK, admit(credentials.NewTLS(authority.Client(authority.Issue(t)))))
	assert.Equal(t, codes.Unavailable, admit(credentials.NewTLS(forged)))
	assert.Equal(t, codes.Unavailable, admit(credentials.NewTLS(authority.Client())))
	assert.Equal(t, codes.Unavailable, admit(insecure.NewCredentials()))
}
