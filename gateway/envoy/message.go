package envoy

import (
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"github.com/weir/weir/gateway/llm"
	"github.com/weir/weir/gateway/proxy/http1"
)

// modeFor streams every answer: buffering would hold back a stream, and cap the size of the others.
func modeFor(endpoint *llm.Endpoint) *filterv3.ProcessingMode {
	mode := &filterv3.ProcessingMode{
		RequestTrailerMode:  filterv3.ProcessingMode_SKIP,
		ResponseHeaderMode:  filterv3.ProcessingMode_SEND,
		ResponseBodyMode:    filterv3.ProcessingMode_STREAMED,
		ResponseTrailerMode: filterv3.ProcessingMode_SEND,
	}
	if endpoint.Metered {
		mode.RequestBodyMode = filterv3.ProcessingMode_BUFFERED
	}
	return mode
}

func fieldsOf(headers *extprocv3.HttpHeaders) http1.Fields {
	list := headers.GetHeaders().GetHeaders()
	fields := make(http1.Fields, len(list))
	for i, header := range list {
		fields[i] = http1.Field{Name: []byte(header.GetKey()), Value: header.GetRawValue()}
	}
	return fields
}

// remove returns a mutation that removes the headers named, and those of the upstream's account.
// Envoy removes before it sets.
func remove(fields http1.Fields, names []string, more ...string) *extprocv3.HeaderMutation {
	mutation := new(extprocv3.HeaderMutation)
	for _, f := range fields {
		if slices.ContainsFunc(names, f.Is) || slices.ContainsFunc(more, f.Is) || llm.AccountHeader(f.Name) {
			mutation.RemoveHeaders = append(mutation.RemoveHeaders, string(f.Name))
		}
	}
	return mutation
}

func set(mutation *extprocv3.HeaderMutation, name, value string) {
	mutation.SetHeaders = append(mutation.SetHeaders, &corev3.HeaderValueOption{
		Header:       &corev3.HeaderValue{Key: name, RawValue: []byte(value)},
		AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
	})
}

func setLines(mutation *extprocv3.HeaderMutation, lines []byte) {
	for name, value := range llm.Fields(lines) {
		set(mutation, string(name), string(value))
	}
}

func replaceBody(body []byte) *extprocv3.BodyMutation {
	return &extprocv3.BodyMutation{Mutation: &extprocv3.BodyMutation_Body{Body: body}}
}
