package proxy

import (
	"errors"
	"os"
	"time"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/gateway/llm"
	"github.com/weir/weir/gateway/proxy/http1"
)

// forward sends an admitted request to its pool and relays the answer. On every path, a panic
// included, it settles the reservation before the client can see the end.
func (x *exchange) forward(endpoint *llm.Endpoint) {
	x.conn.flow.Sending()
	defer x.conn.flow.Sent()
	x.renewal = startRenewal(x.server.gate, x.decision.Reservation, x.server.limits.renewEvery)
	defer x.settle(abandoned)
	defer x.call.Close()

	pool := x.decision.Pool
	if pool == nil || pool.URL == nil {
		x.settle(failed)
		x.reject(noUpstream)
		return
	}
	switch err := x.ask(pool, endpoint); {
	case err == nil:
		x.relay(endpoint)
	case x.ctx.Err() != nil:
	case x.call.Reached && errors.Is(err, os.ErrDeadlineExceeded):
		x.giveUp(err, abandoned, silentUpstream)
	default:
		x.giveUp(err, failed, failedUpstream)
	}
}

// ask sends the request, and waits for the head of the answer.
func (x *exchange) ask(pool *policy.Pool, endpoint *llm.Endpoint) error {
	x.pieces = append(x.pieces[:0], nil)
	length := int64(http1.Unsized)
	if endpoint.Metered {
		x.pieces, length = x.parsed.AppendUpstream(x.pieces, x.body.Bytes), 0
		for _, piece := range x.pieces {
			length += int64(len(piece))
		}
	}
	x.head = appendRequestHead(x.head[:0], &x.request, pool, length)
	x.pieces[0] = x.head
	x.sentAt = time.Now()
	return x.server.upstream.Do(x.ctx, &x.call, pool.URL, x.pieces)
}

// giveUp ends an exchange of which the client has seen nothing yet.
func (x *exchange) giveUp(err error, how ending, problem *llm.Problem) {
	x.call.Close()
	x.settle(how)
	x.logFailure(err)
	x.reject(problem)
}

func (x *exchange) logFailure(err error) {
	x.server.failures.Do(func() {
		x.server.logger.Warn("the model server failed", "pool", x.decision.Pool.Name, "tenant", x.tenant, "error", err)
	})
}
