package envoy

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/client"
	"github.com/weir/weir/gateway/proxy/proxytest"
	"github.com/weir/weir/testenv/model"
)

// syntheticTrace mixes sizes, cached prompts, maxima and both kinds of stream.
func syntheticTrace() (trace []model.Request) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 120 {
		input := 20 + random.Int64N(4000)
		trace = append(trace, model.Request{
			Tokens:    model.Tokens{Input: input, Cached: random.Int64N(input), Output: 1 + random.Int64N(60)},
			MaxTokens: 40 * random.Int64N(2), Stream: i%3 > 0, IncludeUsage: i%3 == 2,
		})
	}
	return trace
}

func TestPromiseEveryGatewayChargesATraceAlike(t *testing.T) {
	gateways := map[string]func(*rig) (via http.RoundTripper, base string){
		"proxy":               func(r *rig) (http.RoundTripper, string) { return r.envoy.Upstream, "http://" + r.Address },
		"external processing": func(r *rig) (http.RoundTripper, string) { return r.envoy, r.upstream },
		"Go client": func(r *rig) (http.RoundTripper, string) {
			weir := client.New(r.address, client.Options{Timeout: time.Minute})
			server := httptest.NewServer(weir.Meter(r.model, client.MeterOptions{}))
			r.t.Cleanup(func() {
				server.Close()
				assert.NoError(r.t, weir.Close(context.WithoutCancel(r.t.Context())))
			})
			return server.Client().Transport, server.URL
		},
	}
	trace, costs := syntheticTrace(), map[policy.Money]bool{}
	for name, gateway := range gateways {
		t.Run(name, func(t *testing.T) {
			r := start(t, config{Models: model.Name + ": {input: 3, output: 15}"})
			via, base := gateway(r)
			for _, request := range trace {
				a := fetch(via, chatRequest(t.Context(), base, proxytest.ChatKey, request.Body()))
				require.NoError(t, a.err)
				require.Equal(t, http.StatusOK, a.status, a.body)
			}
			served := r.model.Stats()
			assert.Equal(t, quota.Usage{
				Input: quota.Tokens(served.Input - served.Cached), CacheRead: quota.Tokens(served.Cached), Output: quota.Tokens(served.Output),
			}, r.Settled())
			traffic := r.Traffic("chat")
			assert.EqualValues(t, len(trace), traffic.Admitted)
			assert.Zero(t, traffic.Estimated)
			assert.Positive(t, traffic.Cost)
			costs[traffic.Cost] = true
		})
	}
	assert.Len(t, costs, 1)
}
