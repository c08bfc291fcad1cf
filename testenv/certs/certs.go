// Package certs is a certificate authority for tests.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Authority signs certificates. Its files are removed when the test ends.
type Authority struct {
	// File is the path of the authority's own certificate, in PEM.
	File string
	// Pool trusts this authority alone.
	Pool *x509.CertPool

	root tls.Certificate
}

// Identity is a certificate that serves for a server or a client.
type Identity struct {
	// CertFile and KeyFile are the paths of PEM files.
	CertFile, KeyFile string
	Certificate       tls.Certificate
}

// New makes an authority.
func New(t testing.TB) *Authority {
	t.Helper()
	root := sign(t, nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: "weir test authority"},
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	})
	pool := x509.NewCertPool()
	pool.AddCert(root.Certificate.Leaf)
	return &Authority{File: root.CertFile, Pool: pool, root: root.Certificate}
}

// Issue signs a certificate for loopback, and for any further names or addresses.
func (a *Authority) Issue(t testing.TB, hosts ...string) Identity {
	t.Helper()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "weir test"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range append([]string{"localhost", "127.0.0.1", "::1"}, hosts...) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(t, &a.root, template)
}

// Client configures a client that trusts the authority, and shows the given certificates.
func (a *Authority) Client(shown ...Identity) *tls.Config {
	config := &tls.Config{RootCAs: a.Pool}
	for _, identity := range shown {
		config.Certificates = append(config.Certificates, identity.Certificate)
	}
	return config
}

// sign completes template with a new key. With no issuer, the certificate signs itself.
func sign(t testing.TB, issuer *tls.Certificate, template *x509.Certificate) Identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	identity := Identity{CertFile: save(t, "CERTIFICATE", certDER), KeyFile: save(t, "PRIVATE KEY", keyDER)}
	identity.Certificate, err = tls.LoadX509KeyPair(identity.CertFile, identity.KeyFile)
	require.NoError(t, err)
	return identity
}

func save(t testing.TB, kind string, der []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tls.pem")
	require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	return path
}
