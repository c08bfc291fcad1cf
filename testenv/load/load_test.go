package load_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/load"
)

func serve(t *testing.T, handler http.HandlerFunc) *load.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client := load.NewClient(load.Target{URL: server.URL})
	t.Cleanup(client.Close)
	return client
}

func TestRunCountsEachKindOfAnswer(t *testing.T) {
	var n atomic.Int64
	client := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader([]int{200, 200, 200, 429, 429, 500}[n.Add(1)%6])
	})
	result := client.Run(t.Context(), load.Plan{Callers: 4, Requests: 60, Duration: time.Minute}, nil)
	assert.Equal(t, []int{30, 20, 10}, []int{result.OK, result.Refused, result.Failed})
	assert.EqualError(t, result.Err, "status 500")
}

func TestRunEndsOnTimeWhenNobodyAnswers(t *testing.T) {
	client := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	result := client.Start(t.Context(), load.Plan{Callers: 3, Duration: 300 * time.Millisecond}, nil)()
	assert.Equal(t, load.Result{Unanswered: 3}, result)
}

func TestPacedRunIsNeverEarly(t *testing.T) {
	client := serve(t, func(http.ResponseWriter, *http.Request) {})
	start := time.Now()
	assert.Equal(t, 11, client.Run(t.Context(), load.Plan{Callers: 4, Rate: 100, Requests: 11, Duration: time.Minute}, nil).OK)
	assert.GreaterOrEqual(t, time.Since(start), 100*time.Millisecond)
}

func TestTargetChoosesProtocolAndConnections(t *testing.T) {
	for _, c := range []struct {
		target             load.Target
		major, connections int64
	}{
		{load.Target{}, 1, 1},
		{load.Target{NewConnections: true}, 1, 5},
		{load.Target{HTTP2: true}, 2, 1},
	} {
		var major, connections atomic.Int64
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			major.Store(int64(r.ProtoMajor))
		}))
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		}
		server.EnableHTTP2 = c.target.HTTP2
		server.StartTLS()
		c.target.URL, c.target.TLS = server.URL, server.Client().Transport.(*http.Transport).TLSClientConfig
		client := load.NewClient(c.target)
		assert.Equal(t, 5, client.Run(t.Context(), load.Plan{Requests: 5, Duration: time.Minute}, nil).OK)
		assert.Equal(t, []int64{c.major, c.connections}, []int64{major.Load(), connections.Load()})
		client.Close()
		server.Close()
	}
}

func TestPercentileIsTheNearestRank(t *testing.T) {
	var recorder load.Recorder
	for i := range time.Duration(200) {
		recorder.Add(load.Outcome{Status: http.StatusOK, Latency: 200 - i})
	}
	result := recorder.Result()
	assert.Equal(t, []time.Duration{100, 198, 200}, []time.Duration{result.Percentile(50), result.Percentile(99), result.Percentile(100)})
}

func TestMeasureCPUAgreesWithGetrusage(t *testing.T) {
	used := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	cpu, err := load.MeasureCPU(nil, []int{os.Getpid()}, func() {
		for end := used() + 100*time.Millisecond; used() < end; {
			continue
		}
		time.Sleep(100 * time.Millisecond)
	})
	require.NoError(t, err)
	assert.InDelta(t, 0.1, cpu.Total().Seconds(), 0.04)
}
