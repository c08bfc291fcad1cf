package proxy

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/policy"
)

// certificates reads the policy's PEM files again after each reload, so renewing needs no restart.
type certificates struct {
	gate   *admission.Gate
	logger *slog.Logger

	mu     sync.Mutex
	from   *policy.TLS
	config *tls.Config
}

// newTLSConfig returns nil if the proxy speaks plaintext.
func newTLSConfig(gate *admission.Gate, logger *slog.Logger) (*tls.Config, error) {
	files := gate.Policy().Proxy.TLS
	if files == nil {
		return nil, nil
	}
	config, err := loadTLS(files)
	if err != nil {
		return nil, err
	}
	current := &certificates{gate: gate, logger: logger, from: files, config: config}
	return &tls.Config{GetConfigForClient: current.get}, nil
}

func (c *certificates) get(*tls.ClientHelloInfo) (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if files := c.gate.Policy().Proxy.TLS; files != c.from && files != nil {
		c.from = files
		if config, err := loadTLS(files); err != nil {
			c.logger.Error("the proxy keeps its old certificate", "error", err)
		} else {
			c.config = config
		}
	}
	return c.config, nil
}

func loadTLS(files *policy.TLS) (*tls.Config, error) {
	config, err := files.Server()
	if err != nil {
		return nil, fmt.Errorf("proxy.tls: %w", err)
	}
	config.NextProtos = []string{"h2", "http/1.1"}
	return config, nil
}
