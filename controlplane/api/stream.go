package api

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/controlplane/api/weirv1"
)

const maxBatch = 4096

var (
	errUnknownCall = status.Error(codes.Unimplemented, "the call has no request, or one of a kind that this weir does not know")
	drainingEvent  = &weirv1.StreamResponse{Events: []*weirv1.Event{{Kind: &weirv1.Event_Draining{Draining: &weirv1.Draining{}}}}}
)

func (g *gateway) Stream(stream weirv1.Gateway_StreamServer) error {
	out := &sender{stream: stream}
	defer out.close()
	// A failed send ends the stream, which the loop below then sees.
	defer context.AfterFunc(g.draining, func() { _ = out.send(drainingEvent) })()

	// Send has encoded a message by the time it returns, so the next batch can reuse its storage.
	var answers []answer
	var response weirv1.StreamResponse
	for {
		batch, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		calls := batch.GetCalls()
		if len(calls) > maxBatch {
			return invalid("the batch has %d calls; send at most %d", len(calls), maxBatch)
		}
		answers = slices.Grow(answers[:0], len(calls))[:len(calls)]
		response.Results = response.Results[:0]
		for i, call := range calls {
			response.Results = append(response.Results, g.answer(stream.Context(), call, &answers[i]))
		}
		if err := out.send(&response); err != nil {
			return err
		}
	}
}

// answer is the storage for one call's result.
type answer struct {
	result   weirv1.Result
	admit    weirv1.Result_Admit
	decision decision
}

func (g *gateway) answer(ctx context.Context, call *weirv1.Call, storage *answer) *weirv1.Result {
	result := &storage.result
	result.Id = call.GetId()
	var err error
	switch request := call.GetRequest().(type) {
	case *weirv1.Call_Admit:
		storage.admit.Admit, err = g.admit(request.Admit, &storage.decision)
		result.Response = &storage.admit
	case *weirv1.Call_Renew:
		response := new(weirv1.Result_Renew)
		response.Renew, err = g.Renew(ctx, request.Renew)
		result.Response = response
	case *weirv1.Call_Settle:
		response := new(weirv1.Result_Settle)
		response.Settle, err = g.Settle(ctx, request.Settle)
		result.Response = response
	case *weirv1.Call_Report:
		response := new(weirv1.Result_Report)
		response.Report, err = g.Report(ctx, request.Report)
		result.Response = response
	case *weirv1.Call_Bind:
		response := new(weirv1.Result_Bind)
		response.Bind, err = g.Bind(ctx, request.Bind)
		result.Response = response
	case *weirv1.Call_Unbind:
		response := new(weirv1.Result_Unbind)
		response.Unbind, err = g.Unbind(ctx, request.Unbind)
		result.Response = response
	default:
		err = errUnknownCall
	}
	if err != nil {
		failure := status.Convert(err)
		result.Response = &weirv1.Result_Failure{Failure: &weirv1.Failure{Code: uint32(failure.Code()), Message: failure.Message()}}
	}
	return result
}

// sender lets events share a stream with results. gRPC allows one Send at a time, and none once
// the handler has returned.
type sender struct {
	mu     sync.Mutex
	stream weirv1.Gateway_StreamServer // nil once closed
}

func (s *sender) send(response *weirv1.StreamResponse) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream == nil {
		return io.ErrClosedPipe
	}
	return s.stream.Send(response)
}

func (s *sender) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stream = nil
}
