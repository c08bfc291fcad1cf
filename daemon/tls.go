package daemon

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/weir/weir/controlplane/policy"
)

// CheckCertificates loads each certificate that the policy names, as a start would.
func CheckCertificates(p *policy.Policy) error {
	if p.Proxy != nil {
		if _, err := serverTLS(p.Proxy.TLS); err != nil {
			return fmt.Errorf("%s: %w", Proxy, err)
		}
	}
	if p.Gateways != nil {
		if _, err := serverTLS(p.Gateways.TLS); err != nil {
			return fmt.Errorf("%s: %w", Gateways, err)
		}
	}
	return nil
}

// serverTLS returns nil for nil. With a CA, each client must show a certificate that it signed.
func serverTLS(files *policy.TLS) (*tls.Config, error) {
	if files == nil {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		return nil, fmt.Errorf("load %s and %s: %w; give a certificate and its own key, in PEM", files.Cert, files.Key, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}}
	if files.CA == "" {
		return config, nil
	}
	authorities, err := os.ReadFile(files.CA)
	if err != nil {
		return nil, fmt.Errorf("load the ca: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("%s has no certificate; give the authority that signs the clients' certificates, in PEM", files.CA)
	}
	return config, nil
}
