package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHTTPListenerMayStandAloneUnderTheSameRule(t *testing.T) {
	assert.Equal(t, &Gateways{HTTP: &Socket{"unix", "/run/h.sock"}}, parsed(t, "gateways: {http: 'unix:///run/h.sock'}"+oneTenant).Gateways)
	assert.Contains(t, refusal(t, "gateways: {listen: 127.0.0.1:7000, http: 10.0.0.1:7080}"+oneTenant), "could speak for any tenant")
	assert.Contains(t, refusal(t, "gateways: {}"+oneTenant), "has no listener")
}

func TestProxyProtocolNeedsProxies(t *testing.T) {
	const proxy = "proxy: {listen: :8443, proxy_protocol: true}\npools: {main: {url: http://localhost}}"
	assert.Contains(t, refusal(t, proxy+oneTenant), "add their addresses")
	assert.True(t, parsed(t, proxy+"\nproxies: 10.0.0.1"+oneTenant).Proxy.ProxyProtocol)
}
