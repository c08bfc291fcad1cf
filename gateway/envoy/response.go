package envoy

import (
	"bytes"
	"net/http"
	"strconv"

	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/weir/weir/gateway/llm"
	"github.com/weir/weir/gateway/meter"
)

var encodedAnswer = &llm.Problem{Status: http.StatusBadGateway, Message: "The model server's answer is compressed, so its usage cannot be read."}

func (x *exchange) onResponseHeaders(headers *extprocv3.HttpHeaders) error {
	fields := fieldsOf(headers)
	status, _ := strconv.Atoi(string(fields.Get(":status")))
	if x.stage != responseHeaders {
		return x.onUnadmittedResponse(status)
	}
	x.stage, x.overloaded = responseBody, meter.Overloaded(status)
	mutation := remove(fields, meter.NotSentBack)
	if x.endpoint.Metered {
		x.attempt.Status, x.streamed = status, llm.IsStream(fields.Get("content-type"))
		x.reader.Reset(&x.parsed, x.streamed)
		if meter.Encoded(fields) {
			x.settle(meter.Abandoned)
			return x.reject(encodedAnswer)
		}
	}
	if x.streamed {
		mutation.RemoveHeaders = append(mutation.RemoveHeaders, "content-length") // The chunk with the usage may be withheld.
	}
	if headers.GetEndOfStream() {
		x.settle(meter.Completed)
	}
	setLines(mutation, meter.AppendDecisionHeaders(nil, x.dialect, &x.decision))
	return x.stream.Send(&extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_ResponseHeaders{
		ResponseHeaders: &extprocv3.HeadersResponse{Response: &extprocv3.CommonResponse{HeaderMutation: mutation}},
	}})
}

// onUnadmittedResponse lets Envoy's own errors pass, such as a 413 for a body that it cannot buffer.
func (x *exchange) onUnadmittedResponse(status int) error {
	if status < http.StatusBadRequest {
		return errOutOfOrder
	}
	if err := x.stream.Send(&extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_ResponseHeaders{
		ResponseHeaders: new(extprocv3.HeadersResponse),
	}}); err != nil {
		return err
	}
	return errAnswered
}

// onResponseBody settles before it lets the end pass, so the client's next request finds the slot free.
func (x *exchange) onResponseBody(body *extprocv3.HttpBody) error {
	response := new(extprocv3.CommonResponse)
	if x.streamed {
		if out := x.meterStream(body); !bytes.Equal(out, body.GetBody()) {
			response.BodyMutation = replaceBody(out)
		}
	} else if x.endpoint.Metered {
		x.reader.Observe(body.GetBody())
	}
	if body.GetEndOfStream() {
		x.settle(meter.Completed)
	}
	return x.stream.Send(&extprocv3.ProcessingResponse{
		Response: &extprocv3.ProcessingResponse_ResponseBody{ResponseBody: &extprocv3.BodyResponse{Response: response}},
	})
}

// meterStream returns a piece of a stream as the client should have it.
func (x *exchange) meterStream(body *extprocv3.HttpBody) []byte {
	out := x.reader.Feed(make([]byte, 0, len(body.GetBody())), body.GetBody())
	if body.GetEndOfStream() {
		out = x.reader.Finish(out)
	}
	if usage, _ := x.reader.Usage(); usage.Output > 0 && !x.attempt.Generating {
		x.attempt.Generating = true
		x.gate.FirstToken(x.decision.Reservation)
	}
	if x.reader.Done() {
		x.settle(meter.Completed) // A client acts on this event, without waiting for the body's end.
	} else if x.renewal != nil {
		meter.ChargeGrowth(x.gate, &x.decision, &x.reader)
	}
	return out
}

func (x *exchange) onResponseTrailers() error {
	x.settle(meter.Completed)
	return x.stream.Send(&extprocv3.ProcessingResponse{
		Response: &extprocv3.ProcessingResponse_ResponseTrailers{ResponseTrailers: new(extprocv3.TrailersResponse)},
	})
}

// answer has Envoy send weir's own answer, and ends the stream. header is HTTP/1.1 lines.
func (x *exchange) answer(status int, header, body []byte) error {
	mutation := new(extprocv3.HeaderMutation)
	set(mutation, "content-type", "application/json")
	setLines(mutation, meter.AppendDecisionHeaders(header, x.dialect, &x.decision))
	if err := x.stream.Send(&extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_ImmediateResponse{
		ImmediateResponse: &extprocv3.ImmediateResponse{
			Status: &typev3.HttpStatus{Code: typev3.StatusCode(status)}, Headers: mutation, Body: body, Details: "weir",
		},
	}}); err != nil {
		return err
	}
	return errAnswered
}
