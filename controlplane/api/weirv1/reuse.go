package weirv1

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// ReusedRequest is a StreamRequest that Codec decodes again and again into the same storage, since
// allocating the calls is most of the cost of decoding them. Only its strings outlast the next batch.
type ReusedRequest struct {
	StreamRequest
	storage []callStorage
}

// callStorage has room for the two calls that every request makes.
type callStorage struct {
	call     Call
	isAdmit  Call_Admit
	admit    AdmitRequest
	isSettle Call_Settle
	settle   SettleRequest
}

// Field numbers, as gateway.proto has them.
const (
	resultsField = 1
	callsField   = 1
	idField      = 1
	admitField   = 2
	settleField  = 4
)

// reusedCalls bounds the storage that a stream keeps.
const reusedCalls = 512

// UnmarshalVT replaces the batch.
func (r *ReusedRequest) UnmarshalVT(data []byte) error {
	r.StreamRequest = StreamRequest{Calls: r.Calls[:0]}
	r.storage = r.storage[:0]
	for len(data) > 0 && len(r.storage) < reusedCalls {
		number, kind, tag := protowire.ConsumeTag(data)
		if number != callsField || kind != protowire.BytesType {
			break
		}
		call, size := protowire.ConsumeBytes(data[tag:])
		if size < 0 {
			break
		}
		r.storage = append(r.storage, callStorage{})
		s := &r.storage[len(r.storage)-1]
		if err := s.decode(call); err != nil {
			return err
		}
		r.Calls, data = append(r.Calls, &s.call), data[tag+size:]
	}
	return r.StreamRequest.UnmarshalVT(data) // It appends the rest, or says what is wrong with it.
}

// decode looks ahead for the kind of call, as the generated code fills a request that is already in place.
func (s *callStorage) decode(data []byte) error {
	number, _, size := protowire.ConsumeField(data)
	if number == idField {
		number, _, _ = protowire.ConsumeTag(data[size:])
	}
	switch number {
	case admitField:
		s.isAdmit.Admit, s.call.Request = &s.admit, &s.isAdmit
	case settleField:
		s.isSettle.Settle, s.call.Request = &s.settle, &s.isSettle
	}
	return s.call.UnmarshalVT(data)
}

// ReusedResponse is a StreamResponse that encodes each result as it is added. So one Result, which
// stays in the processor's cache, can serve a whole batch.
type ReusedResponse struct{ message StreamResponse }

// Add keeps nothing of result.
func (r *ReusedResponse) Add(result *Result) {
	size := result.SizeVT()
	data := protowire.AppendTag(r.message.unknownFields, resultsField, protowire.BytesType)
	data = protowire.AppendVarint(data, uint64(size))
	data = slices.Grow(data, size)[:len(data)+size]
	_, _ = result.MarshalToSizedBufferVT(data) // It fills the end of data, and cannot fail.
	r.message.unknownFields = data             // These are sent as they are.
}

// Clear removes the results.
func (r *ReusedResponse) Clear() { r.message.unknownFields = r.message.unknownFields[:0] }

// Message returns what to send.
func (r *ReusedResponse) Message() *StreamResponse { return &r.message }
