package api

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/weir/weir/controlplane/api/weirv1"
)

const roomyLimits = "{requests: 1000M/s, tokens: 100000M/s}"

var fastCodec = grpc.ForceCodecV2(weirv1.Codec{})

// BenchmarkUnary has 64 callers. A health check is the nearest thing to an empty call.
func BenchmarkUnary(b *testing.B) {
	run := func(name string, call func(*fixture) error) {
		b.Run(name, func(b *testing.B) {
			f := newFixture(b, roomyLimits)
			b.SetParallelism(max(64/runtime.GOMAXPROCS(0), 1))
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if !assert.NoError(b, call(f)) {
						return
					}
				}
			})
		})
	}
	run("empty", func(f *fixture) error {
		_, err := grpc_health_v1.NewHealthClient(f.conn).Check(b.Context(), &grpc_health_v1.HealthCheckRequest{})
		return err
	})
	run("admit", func(f *fixture) error {
		_, err := f.Admit(b.Context(), &weirv1.AdmitRequest{Key: chatKey, Model: "large", Input: 500}, fastCodec)
		return err
	})
}

// BenchmarkStream times one decision, in batches of 100. An admission's time includes its Settle.
func BenchmarkStream(b *testing.B) {
	b.Run("refused", func(b *testing.B) { benchmarkStream(b, "{requests: 0/s}", false) })
	b.Run("admitted", func(b *testing.B) { benchmarkStream(b, roomyLimits, true) })
}

func benchmarkStream(b *testing.B, limits string, admitted bool) {
	const size = 100
	f := newFixture(b, limits)
	b.SetParallelism(2)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		stream, err := f.Stream(b.Context(), fastCodec)
		if !assert.NoError(b, err) {
			return
		}
		var batch weirv1.StreamRequest
		for range size {
			batch.Calls = append(batch.Calls, admitCall(0, &weirv1.AdmitRequest{Key: chatKey, Model: "large", Input: 500}))
		}
		for n := 1; pb.Next(); n++ {
			if n%size != 0 {
				continue
			}
			assert.NoError(b, stream.Send(&batch))
			response, err := stream.Recv()
			if !assert.NoError(b, err) {
				return
			}
			batch.Calls = batch.Calls[:size]
			for _, result := range response.Results[:size] {
				if decision := result.GetAdmit(); decision == nil || decision.Admitted != admitted {
					b.Errorf("unexpected result: %v", result)
					return
				} else if admitted {
					batch.Calls = append(batch.Calls, settleCall(0, decision.Reservation, 100))
				}
			}
		}
	})
}
