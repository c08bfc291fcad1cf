package e2e

import (
	"context"
	"io"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/load"
	"github.com/weir/weir/testenv/model"
	"github.com/weir/weir/testenv/rig/rigtest"
)

// Two tenants share one address, over TLS, so only the key tells them apart.
func TestPromiseNeighborsDontPay(t *testing.T) {
	protocols(t, func(t *testing.T, http2 bool) {
		const refusals, streams = 50, 2
		s := newSite(t)
		s.UseTLS()
		upstream := s.StartModel(model.Config{PerOutputToken: 10 * time.Millisecond})
		s.StartWeir(s.Proxy() + `
tenants:
  quiet: {keys: [{{key "quiet"}}], limits: {requests: 100/s}}
  noisy: {keys: [{{key "noisy"}}], limits: {requests: 2/h, refusals: {rate: 1/s, burst: 50}}}`)
		client := func(tenant string) *load.Client {
			target := s.Target(tenant, addressA)
			target.HTTP2 = http2
			return s.NewClient(target)
		}
		quiet, noisy := client("quiet"), client("noisy")
		var finishes []func()
		for range streams {
			finishes = append(finishes, s.openStream(client("noisy"), 500))
		}

		for range refusals {
			s.expect(http.StatusTooManyRequests, noisy, short)
		}
		usedUp := time.Now()
		require.Zero(t, s.Metrics().Dropped("noisy"), "nothing is dropped within the allowance")
		stop := s.flood(noisy)
		s.Await("a drop", func() bool { return s.Metrics().Dropped("noisy") > 0 })
		firstDrop := time.Since(usedUp)
		assert.Less(t, firstDrop, time.Second)
		assert.EqualValues(t, streams, upstream.Stats().Running, "the streams are in flight during the hold")

		s.assertQuietUntouched(quiet)
		for _, finish := range finishes {
			finish()
		}
		flood, metrics := stop(), s.Metrics()
		assert.Zero(t, flood.OK)
		assert.Less(t, flood.Refused, 100, "the flood ends in the kernel")
		assert.Positive(t, metrics.Passed("quiet"), "the kernel knows the quiet tenant's connections")
		t.Logf("first drop seen %v after the refusals ran out; %d drops; flood: %v", firstDrop, metrics.Dropped("noisy"), flood)
	})
}

// In plaintext the kernel counts the requests too, and must leave room for the refused ones.
func TestPromiseOveruseGetsA429(t *testing.T) {
	s := newSite(t)
	s.StartModel(model.Config{})
	s.StartWeir(s.Proxy() + `
tenants:
  eager: {keys: [{{key "eager"}}], sources: [192.0.2.10], limits: {requests: 10/m}}`)
	client := s.NewClient(s.Target("eager", addressA))

	result := client.Run(t.Context(), load.Plan{Callers: 4, Rate: 45, Requests: 120, Duration: patience}, short)
	assert.InDelta(t, 10, result.OK, 1)
	assert.Equal(t, 120, result.OK+result.Refused, "%v", result)
	assert.Zero(t, s.Metrics().Dropped("eager"))
	assert.GreaterOrEqual(t, s.Metrics().Passed("eager"), int64(120))
}

func TestPromiseWhatWasAdmittedFinishes(t *testing.T) {
	protocols(t, func(t *testing.T, http2 bool) {
		s := newSite(t)
		s.UseTLS()
		upstream := s.StartModel(model.Config{PerOutputToken: 10 * time.Millisecond})
		s.StartWeir(s.Proxy() + `tenants: {chat: {keys: [{{key "chat"}}]}}`)
		target := s.Target("chat", addressA)
		target.HTTP2 = http2
		finish := s.openStream(s.NewClient(target), 500)

		require.NoError(t, s.Weir.WritePolicy(s.Proxy()+`tenants: {other: {keys: [{{key "other"}}]}}`))
		require.NoError(t, s.Weir.Process.Signal(syscall.SIGHUP))
		probe := s.NewClient(target)
		s.Await("the tenant's removal", func() bool { return probe.Send(t.Context(), short).Status == http.StatusUnauthorized })
		require.NoError(t, s.Weir.Process.Signal(syscall.SIGTERM))
		assert.EqualValues(t, 1, upstream.Stats().Running, "the stream is in flight during the reload and the stop")

		finish()
		assert.NoError(t, s.Weir.Process.Wait())
	})
}

// newNarrowSite returns an HTTP/2 client whose window is a small part of any answer, and a function
// that holds its tenant for the rest of the test.
func newNarrowSite(t *testing.T) (s site, client *load.Client, hold func()) {
	t.Helper()
	s = newSite(t)
	s.UseTLS()
	s.StartModel(model.Config{PerOutputToken: 500 * time.Microsecond})
	s.StartWeir(s.Proxy() + rigtest.Gateways + `
tenants:
  chat: {keys: [{{key "chat"}}], sources: [192.0.2.10], limits: {tokens: 10k/m}}`)
	target := s.Target("chat", addressA)
	target.HTTP2, target.Window = true, 2<<10
	return s, s.NewClient(target), func() {
		require.Greater(t, s.report("chat", 100_000), patience)
		s.awaitDrop("chat", target)
	}
}

// In both cases the client starts to read only once it is held.
func TestHoldDoesNotStallAnHTTP2ResponseThatNeedsWindowUpdates(t *testing.T) {
	t.Parallel()
	t.Run("while the model is still writing", func(t *testing.T) {
		s, client, hold := newNarrowSite(t)
		finish := s.openStream(client, 4000)
		hold()
		finish()

		before := s.Metrics().Dropped("chat")
		s.Await("the hold to reach the idle connection", func() bool {
			client.Run(t.Context(), load.Plan{Requests: 1, Duration: 100 * time.Millisecond}, short)
			return s.Metrics().Dropped("chat") > before
		})
	})

	t.Run("after the model has finished", func(t *testing.T) {
		_, client, hold := newNarrowSite(t)
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		response, err := client.Open(ctx, model.Request{Tokens: model.Tokens{Input: 20, Output: 2000}}.Body())
		require.NoError(t, err)
		defer response.Body.Close()
		hold()

		body, err := io.ReadAll(response.Body)
		require.NoError(t, err, "stalled after %d bytes", len(body))
		assert.Contains(t, string(body), `"completion_tokens":2000`)
	})
}
