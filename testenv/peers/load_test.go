package peers

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	callers = 64
	warmUp  = 200 * time.Millisecond
	runTime = time.Second
)

// call makes a caller's next decisions, and fails unless all are admissions.
type call func() error

// load is the callers of one server.
type load struct {
	b     *testing.B
	calls []call
	size  int // decisions in a call
}

func newLoad(b *testing.B, size int, newCaller func(i int) call) load {
	l := load{b: b, size: size}
	for i := range callers {
		l.calls = append(l.calls, newCaller(i))
	}
	require.EventuallyWithT(b, func(t *assert.CollectT) { assert.NoError(t, l.calls[0]()) }, 10*time.Second, 10*time.Millisecond)
	l.run(warmUp, 0)
	return l
}

// run has each caller call once in every interval, at its own point in it, or at once if it is behind.
// It returns the calls a second, and how long each took from its sending.
func (l load) run(length, interval time.Duration) (float64, []time.Duration) {
	times := make([][]time.Duration, callers)
	began := time.Now()
	var running sync.WaitGroup
	for i, call := range l.calls {
		running.Go(func() {
			for due := began.Add(interval * time.Duration(i) / callers); time.Since(began) < length; due = due.Add(interval) {
				time.Sleep(time.Until(due))
				sent := time.Now()
				if !assert.NoError(l.b, call()) {
					return
				}
				times[i] = append(times[i], time.Since(sent))
			}
		})
	}
	running.Wait()
	elapsed, all := time.Since(began), slices.Concat(times...)
	return float64(len(all)) / elapsed.Seconds(), all
}

// flatOut reports the most decisions a second, and returns the calls a second.
func (l load) flatOut() float64 {
	rate, _ := l.run(runTime, 0)
	l.b.ReportMetric(rate*float64(l.size), "decisions/s")
	l.b.ReportMetric(0, "ns/op")
	return rate
}

// flatOutThenHalf also reports a call's p99 at half of that rate.
func (l load) flatOutThenHalf() {
	_, times := l.run(runTime, time.Duration(2*callers/l.flatOut()*float64(time.Second)))
	require.NotEmpty(l.b, times)
	slices.Sort(times)
	l.b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
}
