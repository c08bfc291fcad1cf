// Package envoytest plays Envoy's external processing filter for a test. It sends what Envoy's
// source sends, in that order, and fails on an answer that Envoy would reject.
package envoytest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/structpb"
)

// Envoy is an http.RoundTripper. The request's context carries any gRPC metadata.
type Envoy struct {
	Weir grpc.ClientConnInterface
	// Upstream takes each request as weir has changed it.
	Upstream http.RoundTripper
	// Attributes go with the request's headers.
	Attributes *structpb.Struct
	// Extended, if set, hears of each longer timeout that weir asks for.
	Extended func(time.Duration)
}

// filter is one request's stream.
type filter struct {
	*Envoy
	stream  extprocv3.ExternalProcessor_ProcessClient
	answers chan *extprocv3.ProcessingResponse
	mode    *filterv3.ProcessingMode
	// ctx ends with the stream, or with an immediate response, which is then its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

type immediateError struct{ *extprocv3.ImmediateResponse }

func (e immediateError) Error() string { return "an immediate response: " + string(e.GetBody()) }

// RoundTrip takes a request through weir. Closing the answer's body ends the stream.
func (e *Envoy) RoundTrip(request *http.Request) (response *http.Response, err error) {
	f := &filter{Envoy: e, answers: make(chan *extprocv3.ProcessingResponse)}
	f.ctx, f.cancel = context.WithCancelCause(request.Context())
	if f.stream, err = extprocv3.NewExternalProcessorClient(e.Weir).Process(f.ctx); err == nil {
		go f.receive()
		response, err = f.forward(request.Clone(f.ctx))
	}
	if err == nil {
		return response, nil
	}
	f.cancel(err)
	immediate, ok := errors.AsType[immediateError](context.Cause(f.ctx))
	if !ok {
		return nil, err
	}
	response = &http.Response{
		StatusCode: int(immediate.GetStatus().GetCode()), Header: http.Header{}, Request: request,
		Body: io.NopCloser(bytes.NewReader(immediate.GetBody())),
	}
	mutate(response.Header, immediate.GetHeaders())
	return response, nil
}

func (f *filter) receive() {
	for {
		answer, err := f.stream.Recv()
		if err == nil {
			err = answer.ValidateAll()
		}
		if immediate := answer.GetImmediateResponse(); err == nil && immediate != nil {
			err = immediateError{immediate}
		}
		if err != nil {
			f.cancel(fmt.Errorf("the stream has ended: %w", err))
			return
		}
		select {
		case f.answers <- answer:
		case <-f.ctx.Done():
			return
		}
	}
}

// ask sends a message, and waits for its answer.
func (f *filter) ask(message *extprocv3.ProcessingRequest) (*extprocv3.ProcessingResponse, error) {
	_ = f.stream.Send(message) // Recv tells why a stream has failed.
	for extended := false; ; extended = true {
		select {
		case <-f.ctx.Done():
			return nil, context.Cause(f.ctx)
		case answer := <-f.answers:
			timeout := answer.GetOverrideMessageTimeout()
			switch {
			case timeout == nil:
				return answer, nil
			case extended:
				return nil, errors.New("a timeout can be extended only once")
			case f.Extended != nil:
				f.Extended(timeout.AsDuration())
			}
		}
	}
}

func (f *filter) forward(request *http.Request) (*http.Response, error) {
	if err := f.decode(request); err != nil {
		return nil, err
	}
	response, err := f.Upstream.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	answer, err := f.ask(&extprocv3.ProcessingRequest{Request: &extprocv3.ProcessingRequest_ResponseHeaders{
		ResponseHeaders: headersOf(response.Header, false, ":status", strconv.Itoa(response.StatusCode)),
	}})
	if err = expect(answer.GetResponseHeaders() != nil, err); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	mutate(response.Header, answer.GetResponseHeaders().GetResponse().GetHeaderMutation())
	if response.Header.Get("Content-Length") == "" {
		response.ContentLength = -1
	}
	response.Body = &responseBody{filter: f, upstream: response.Body}
	return response, nil
}

// decode puts a request through the filter.
func (f *filter) decode(request *http.Request) (err error) {
	var body []byte
	if request.Body != nil {
		defer request.Body.Close()
		if body, err = io.ReadAll(request.Body); err != nil {
			return err
		}
		request.Header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	answer, err := f.ask(&extprocv3.ProcessingRequest{
		Attributes: map[string]*structpb.Struct{"envoy.filters.http.ext_proc": f.Attributes},
		Request: &extprocv3.ProcessingRequest_RequestHeaders{RequestHeaders: headersOf(request.Header, len(body) == 0,
			":authority", request.URL.Host, ":path", request.URL.RequestURI(), ":method", request.Method, ":scheme", "http")},
	})
	if err = expect(answer.GetRequestHeaders() != nil, err); err != nil {
		return err
	}
	f.mode = answer.GetModeOverride()
	common := answer.GetRequestHeaders().GetResponse()
	mutate(request.Header, common.GetHeaderMutation())

	if len(body) > 0 && f.mode.GetRequestBodyMode() == filterv3.ProcessingMode_BUFFERED {
		answer, err = f.ask(&extprocv3.ProcessingRequest{Request: &extprocv3.ProcessingRequest_RequestBody{
			RequestBody: &extprocv3.HttpBody{Body: body, EndOfStream: true},
		}})
		if err = expect(answer.GetRequestBody() != nil, err); err != nil {
			return err
		}
		common = answer.GetRequestBody().GetResponse()
		mutate(request.Header, common.GetHeaderMutation())
		if body = mutated(body, common); request.Header.Get("Content-Length") != strconv.Itoa(len(body)) {
			return errors.New("content-length is not that of the changed body")
		}
	}
	if !common.GetClearRouteCache() {
		return errors.New("the request would keep the route that it had before weir chose a pool")
	}
	if path := request.Header.Get(":path"); path != "" {
		request.Header.Del(":path")
		if request.URL, err = request.URL.Parse(path); err != nil {
			return err
		}
	}
	request.Body, request.GetBody, request.ContentLength = http.NoBody, nil, int64(len(body))
	if len(body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	return nil
}

// responseBody puts each piece of an answer through the filter, as it is read.
type responseBody struct {
	*filter
	upstream io.ReadCloser
	ready    bytes.Buffer
	ended    bool
}

func (b *responseBody) Read(p []byte) (int, error) {
	if b.mode.GetResponseBodyMode() != filterv3.ProcessingMode_STREAMED {
		return b.upstream.Read(p)
	}
	for b.ready.Len() == 0 && !b.ended {
		n, err := b.upstream.Read(p)
		if b.ended = errors.Is(err, io.EOF); err != nil && !b.ended {
			return 0, err
		}
		answer, err := b.ask(&extprocv3.ProcessingRequest{Request: &extprocv3.ProcessingRequest_ResponseBody{
			ResponseBody: &extprocv3.HttpBody{Body: p[:n], EndOfStream: b.ended},
		}})
		if err = expect(answer.GetResponseBody() != nil, err); err != nil {
			return 0, err
		}
		b.ready.Write(mutated(p[:n], answer.GetResponseBody().GetResponse()))
	}
	return b.ready.Read(p)
}

func (b *responseBody) Close() error {
	b.cancel(nil)
	return b.upstream.Close()
}

func expect(inTurn bool, err error) error {
	if err == nil && !inTurn {
		return errors.New("the answer is not to the message that was sent")
	}
	return err
}

// headersOf takes pseudo-headers as names and values in turn.
func headersOf(header http.Header, last bool, pseudo ...string) *extprocv3.HttpHeaders {
	var list []*corev3.HeaderValue
	for i := 0; i < len(pseudo); i += 2 {
		list = append(list, &corev3.HeaderValue{Key: pseudo[i], RawValue: []byte(pseudo[i+1])})
	}
	for name, values := range header {
		for _, value := range values {
			list = append(list, &corev3.HeaderValue{Key: strings.ToLower(name), RawValue: []byte(value)})
		}
	}
	return &extprocv3.HttpHeaders{Headers: &corev3.HeaderMap{Headers: list}, EndOfStream: last}
}

func mutate(header http.Header, mutation *extprocv3.HeaderMutation) {
	for _, name := range mutation.GetRemoveHeaders() {
		header.Del(name)
	}
	for _, option := range mutation.GetSetHeaders() {
		header.Set(option.GetHeader().GetKey(), string(option.GetHeader().GetRawValue()))
	}
}

func mutated(body []byte, response *extprocv3.CommonResponse) []byte {
	if mutation := response.GetBodyMutation(); mutation != nil {
		return mutation.GetBody()
	}
	return body
}
