package api

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/api/weirv1"
)

// RegisterService adds another protocol's service. Call it before Serve.
func (s *Server) RegisterService(service *grpc.ServiceDesc, implementation any) {
	s.grpc.RegisterService(service, implementation)
	s.health.SetServingStatus(service.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
}

// Draining is closed when Drain is called.
func (s *Server) Draining() <-chan struct{} { return s.draining.Done() }

// Conn finds a client's connection in the table of a server from NewGateway. It returns nil if the
// addresses are no TCP connection's, or the connection has closed.
func (s *Server) Conn(connection *weirv1.Connection) *admission.Conn {
	flow, err := readFlow(connection)
	if err != nil {
		return nil
	}
	return s.conns.open(time.Now(), flow, connection.GetGeneration())
}
