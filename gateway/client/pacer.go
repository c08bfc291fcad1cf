package client

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// pacer spaces requests once a limit is nearly used up, at the rate at which it refills.
type pacer struct {
	mu     sync.Mutex
	free   int64         // requests that may go at once
	gap    time.Duration // between the others
	next   time.Time     // the first of their turns that nobody has taken
	fullAt time.Time     // when what was observed stops mattering
}

// await waits for a turn. If that is further off than maxWait, the request goes now, to be refused
// with the reason.
func (p *pacer) await(ctx context.Context, maxWait time.Duration) error {
	if wait := p.take(time.Now(), maxWait); wait > 0 {
		return sleep(ctx, wait)
	}
	return nil
}

func (p *pacer) take(now time.Time, maxWait time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	wait := max(p.next.Sub(now), 0)
	switch {
	case wait > maxWait, wait == 0 && now.After(p.fullAt):
		return 0
	case p.free > 0:
		p.free--
		return 0
	}
	p.next = now.Add(wait + p.gap)
	return wait
}

func (p *pacer) observe(now time.Time, header http.Header) {
	requests, tokens := readAllowance(now, header, "requests"), readAllowance(now, header, "tokens")
	if tokens.limit > 0 && tokens.remaining == 0 {
		// A request's size is not known here, so this waits for a little room, and a refusal says the rest.
		requests.remaining = 0
		requests.refill = max(requests.refill, tokens.reset/100)
		requests.reset = max(requests.reset, tokens.reset)
	} else if requests.limit == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free, p.gap, p.fullAt = requests.remaining, requests.refill, now.Add(requests.reset)
	if turn := now.Add(p.gap); p.free == 0 && turn.After(p.next) {
		p.next = turn
	}
}

// allowance is what the headers say of one limit. Its limit is zero if they say nothing.
type allowance struct {
	limit, remaining int64
	reset            time.Duration // until all of it is back
	refill           time.Duration // for one to come back
}

// readAllowance reads OpenAI's headers, or else Anthropic's.
func readAllowance(now time.Time, header http.Header, resource string) (a allowance) {
	limit, remaining := header.Get("X-Ratelimit-Limit-"+resource), header.Get("X-Ratelimit-Remaining-"+resource)
	a.reset, _ = time.ParseDuration(header.Get("X-Ratelimit-Reset-" + resource)) // Without it, nobody waits.
	prefix := "Anthropic-Ratelimit-" + resource
	if at, err := time.Parse(time.RFC3339, header.Get(prefix+"-Reset")); err == nil {
		limit, remaining, a.reset = header.Get(prefix+"-Limit"), header.Get(prefix+"-Remaining"), at.Sub(now)
	}
	var err error
	a.limit, _ = strconv.ParseInt(limit, 10, 64)
	if a.remaining, err = strconv.ParseInt(remaining, 10, 64); err != nil || a.limit <= 0 || a.remaining < 0 {
		return allowance{}
	}
	a.refill = max(a.reset, 0) / time.Duration(max(a.limit-a.remaining, 1))
	return a
}
