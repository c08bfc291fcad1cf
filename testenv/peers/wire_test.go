package peers

import (
	"fmt"
	"iter"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// message is a protobuf message, encoded.
type message []byte

// verbatim is the gRPC codec of messages.
type verbatim struct{}

func (verbatim) Name() string { return "proto" }

func (verbatim) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.(message))}, nil
}

func (verbatim) Unmarshal(data mem.BufferSlice, v any) error {
	m := v.(*message)
	*m = (*m)[:0]
	for _, buffer := range data {
		*m = append(*m, buffer.ReadOnlyData()...)
	}
	return nil
}

func dial(b *testing.B, address string) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(4<<20), grpc.WithStaticConnWindowSize(16<<20),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(verbatim{})))
	require.NoError(b, err)
	b.Cleanup(func() { conn.Close() })
	return conn
}

func encode(b *testing.B, m proto.Message) message {
	data, err := proto.Marshal(m)
	require.NoError(b, err)
	return data
}

func (m message) with(number protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), value)
}

func (m message) withInt(number protowire.Number, value uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), value)
}

// each yields the values of a field: a varint as it is encoded, and anything else without its length.
func (m message) each(want protowire.Number) iter.Seq[message] {
	return func(yield func(message) bool) {
		for len(m) > 0 {
			number, kind, tag := protowire.ConsumeTag(m)
			end := tag + protowire.ConsumeFieldValue(number, kind, m[tag:])
			value := m[tag:end]
			if m = m[end:]; number != want {
				continue
			}
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			if !yield(value) {
				return
			}
		}
	}
}

// field returns nil if the field is absent or zero.
func (m message) field(number protowire.Number) message {
	for value := range m.each(number) {
		return value
	}
	return nil
}

func (m message) isOne(number protowire.Number) bool { return string(m.field(number)) == "\x01" }

func expect(want, got int, what string) error {
	if got != want {
		return fmt.Errorf("%d of %d were %s", got, want, what)
	}
	return nil
}
