// Package envoy serves Envoy's protocols for asking another service about a request.
package envoy

import (
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/api"
)

// Register adds Envoy's services to a server from api.NewGateway, before it serves.
func Register(server *api.Server, gate *admission.Gate) {
	rlsv3.RegisterRateLimitServiceServer(server, &rateLimiter{gate: gate})
}
