package dpu

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/dpuv1"
)

var errReplaced = status.Error(codes.Aborted, "another host has connected; only one weir may drive a card")

// Agent keeps a plane on the state that the host sends. While no host is there it changes nothing,
// so the rates stay and the holds run out.
type Agent struct {
	server *grpc.Server
	log    *slog.Logger
}

// NewAgent returns an agent for hosts whose certificate security.ClientCAs has signed.
func NewAgent(security *tls.Config, logger *slog.Logger) (*Agent, error) {
	server, err := newServer(security, logger)
	return &Agent{server, logger}, err
}

// Serve drives plane until ctx ends. It closes the listener, and leaves the plane to the caller.
func (a *Agent) Serve(ctx context.Context, listener net.Listener, plane dataplane.DataPlane) error {
	dpuv1.RegisterCardServer(a.server, &cardService{log: a.log, replica: newReplica(plane, a.log)})
	defer a.server.Stop() // It waits for the calls into the plane.
	defer context.AfterFunc(ctx, a.server.Stop)()
	if err := a.server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

type cardService struct {
	dpuv1.UnimplementedCardServer
	log     *slog.Logger
	replica *replica

	mu        sync.Mutex
	endLatest context.CancelCauseFunc
}

func (s *cardService) Sync(stream dpuv1.Card_SyncServer) error {
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	s.mu.Lock()
	if s.endLatest != nil {
		s.endLatest(errReplaced)
	}
	s.endLatest = end
	s.mu.Unlock()

	host, _ := peer.FromContext(ctx)
	s.log.Info("the host connected", "host", host.Addr.String())
	err := s.follow(ctx, stream)
	s.log.Info("the host left; its rates stay", "host", host.Addr.String(), "reason", status.Convert(err).Message())
	return err
}

func (s *cardService) follow(ctx context.Context, stream dpuv1.Card_SyncServer) error {
	requests, ended := receive(ctx, stream.Recv)
	for first := true; ; first = false {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-ended:
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		case request := <-requests:
			if first && !request.Whole {
				return status.Error(codes.InvalidArgument, "the first request is not the whole state")
			}
			if err := s.replica.update(ctx, time.Now(), request); err != nil {
				return err
			}
			if err := stream.Send(&dpuv1.SyncResponse{}); err != nil {
				return err
			}
		}
	}
}

func (s *cardService) Status(ctx context.Context, _ *dpuv1.StatusRequest) (*dpuv1.StatusResponse, error) {
	return s.replica.status(ctx)
}
