package dpu

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
)

var errCertificate = errors.New("wrong certificate")

// side is one end of the link, with its settings as its operator writes them.
type side struct{ name, cert, ca string }

var (
	hostSide = side{"the host", "dpu.tls.cert", "dpu.tls.ca"}
	cardSide = side{"the card", "the agent's --cert", "the agent's --ca"}
)

func explainToHost(err error) error {
	if explained := explainCertificate(err, hostSide, cardSide); explained != nil {
		return explained
	}
	return fmt.Errorf("no TLS handshake: %w; check that dpu.address is where `weir dpu` listens, and the agent's log", err)
}

func explainToCard(err error) error { return explainCertificate(err, cardSide, hostSide) }

// explainCertificate gives the fix for a handshake that failed on a certificate, and nil for any other.
func explainCertificate(err error, own, peer side) error {
	var (
		misnamed   x509.HostnameError
		invalid    x509.CertificateInvalidError
		unverified *tls.CertificateVerificationError
		alert      *net.OpError
		fix        string
	)
	switch {
	case errors.As(err, &misnamed):
		fix = fmt.Sprintf("issue %s with %s in its subjectAltName", peer.cert, misnamed.Host)
	case errors.As(err, &invalid) && invalid.Reason == x509.Expired:
		fix = fmt.Sprintf("renew %s, or set the clock of %s", peer.cert, own.name)
	case errors.As(err, &invalid) && invalid.Reason == x509.IncompatibleUsage:
		fix = fmt.Sprintf("issue %s with extendedKeyUsage=serverAuth,clientAuth", peer.cert)
	case errors.As(err, &unverified):
		fix = fmt.Sprintf("%s must be the authority that signed %s", own.ca, peer.cert)
	case errors.As(err, &alert) && alert.Op == "remote error":
		return fmt.Errorf("%w: %s refused %s's: %w; %s must be in date and signed by %s, and the log on %[2]s has the details",
			errCertificate, peer.name, own.name, err, own.cert, peer.ca)
	default:
		return nil
	}
	return fmt.Errorf("%w from %s: %w; %s", errCertificate, peer.name, err, fix)
}
