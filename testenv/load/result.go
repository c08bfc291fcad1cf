package load

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"
)

// ErrUnanswered marks a request that was still in flight when its run ended.
var ErrUnanswered = errors.New("no answer before the run ended")

// Outcome is what became of one request.
type Outcome struct {
	Sent    time.Time
	Latency time.Duration // To the last byte of the answer.
	Status  int
	Err     error
}

// Result sums up the outcomes of a run.
type Result struct {
	OK         int // Whole answers with status 200.
	Refused    int // Status 429.
	Unanswered int
	Failed     int   // Any other status, or an error.
	Err        error // The first failure.

	latencies []time.Duration // Of the OK answers, in order of length.
}

// Percentile returns the latency that p percent of the OK answers met, or zero if there were none.
func (r Result) Percentile(p float64) time.Duration {
	if len(r.latencies) == 0 {
		return 0
	}
	rank := int(math.Ceil(p * float64(len(r.latencies)) / 100))
	return r.latencies[max(rank, 1)-1]
}

// Merge returns the sum of two results.
func (r Result) Merge(other Result) Result {
	r.OK += other.OK
	r.Refused += other.Refused
	r.Unanswered += other.Unanswered
	r.Failed += other.Failed
	r.Err = errors.Join(r.Err, other.Err)
	r.latencies = slices.Concat(r.latencies, other.latencies)
	slices.Sort(r.latencies)
	return r
}

func (r Result) String() string {
	text := fmt.Sprintf("%d ok (p50 %v, p99 %v), %d refused, %d unanswered, %d failed",
		r.OK, r.Percentile(50), r.Percentile(99), r.Refused, r.Unanswered, r.Failed)
	if r.Err != nil {
		text += fmt.Sprintf(" (%v)", r.Err)
	}
	return text
}

// Recorder collects outcomes from any number of goroutines. The zero value is ready.
type Recorder struct {
	mu     sync.Mutex
	result Result
}

// Add counts one outcome.
func (r *Recorder) Add(outcome Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case errors.Is(outcome.Err, ErrUnanswered):
		r.result.Unanswered++
	case outcome.Err != nil:
		r.failLocked(outcome.Err)
	case outcome.Status == http.StatusOK:
		r.result.OK++
		r.result.latencies = append(r.result.latencies, outcome.Latency)
	case outcome.Status == http.StatusTooManyRequests:
		r.result.Refused++
	default:
		r.failLocked(fmt.Errorf("status %d", outcome.Status))
	}
}

func (r *Recorder) failLocked(err error) {
	r.result.Failed++
	if r.result.Err == nil {
		r.result.Err = err
	}
}

// Result sums up the outcomes so far.
func (r *Recorder) Result() Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Result{}.Merge(r.result)
}
