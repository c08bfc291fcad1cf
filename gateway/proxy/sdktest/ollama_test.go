package sdktest

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/ollama/ollama/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/proxy/proxytest"
)

var ollamaMetrics = api.Metrics{PromptEvalCount: 90, PromptEvalCachedCount: new(60), EvalCount: 70}

// ollamaVendor answers with the types that Ollama's own server writes.
func ollamaVendor[T any](t *testing.T, first, last T) vendor {
	line := func(answer T) string {
		text, err := json.Marshal(answer)
		require.NoError(t, err)
		return string(text) + "\n"
	}
	return vendor{
		keyHeader: "Authorization", key: "Bearer " + proxytest.PoolKey, streamType: "application/x-ndjson",
		plain: line(last), opening: line(first), closing: line(last),
	}
}

// bearer adds a key to each request, since Ollama's client has no option for one.
type bearer string

func (key bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(r)
}

func ollamaClient(base, key string) *api.Client {
	return api.NewClient(&url.URL{Scheme: "http", Host: strings.TrimPrefix(base, "http://")}, &http.Client{Transport: bearer(key)})
}

// noteOllamaLine keeps the usage of a stream's last line, and calls onText for any other.
func noteOllamaLine(usage *quota.Usage, m api.Metrics, onText func()) error {
	if m.PromptEvalCachedCount == nil {
		onText()
		return nil
	}
	cached := quota.Tokens(*m.PromptEvalCachedCount)
	*usage = quota.Usage{Input: quota.Tokens(m.PromptEvalCount) - cached, CacheRead: cached, Output: quota.Tokens(m.EvalCount)}
	return nil
}

func TestOllamasClientChatsThroughTheProxy(t *testing.T) {
	message := api.Message{Role: "assistant", Content: "Hello"}
	upstream := ollamaVendor(t, api.ChatResponse{Message: message}, api.ChatResponse{Done: true, Metrics: ollamaMetrics})
	refused, _ := checkSDK(t, upstream, func(ctx context.Context, url, key, model string, onText func()) (usage quota.Usage, err error) {
		request := &api.ChatRequest{Model: model, Messages: []api.Message{message}, Stream: new(onText != nil)}
		err = ollamaClient(url, key).Chat(ctx, request, func(r api.ChatResponse) error { return noteOllamaLine(&usage, r.Metrics, onText) })
		return usage, err
	})
	var failure api.StatusError
	require.ErrorAs(t, refused, &failure)
	assert.Equal(t, http.StatusTooManyRequests, failure.StatusCode)
	assert.Contains(t, failure.ErrorMessage, "requests: 2/h")
}

func TestOllamasClientGeneratesThroughTheProxy(t *testing.T) {
	upstream := ollamaVendor(t, api.GenerateResponse{Response: "Hello"}, api.GenerateResponse{Done: true, Context: []int{1, 2}, Metrics: ollamaMetrics})
	_, _ = checkSDK(t, upstream, func(ctx context.Context, url, key, model string, onText func()) (usage quota.Usage, err error) {
		request := &api.GenerateRequest{Model: model, Prompt: "Hi", Stream: new(onText != nil)}
		err = ollamaClient(url, key).Generate(ctx, request, func(r api.GenerateResponse) error { return noteOllamaLine(&usage, r.Metrics, onText) })
		return usage, err
	})
}

func TestOllamasClientEmbedsAndListsThroughTheProxy(t *testing.T) {
	answer := api.EmbedResponse{Embeddings: [][]float32{{0.5, 1}}, PromptEvalCount: 8}
	rig := proxytest.Start(t, proxytest.Config{Upstream: ollamaVendor(t, answer, answer)})
	client := ollamaClient(rig.Address, proxytest.ChatKey)
	_, err := client.Embed(t.Context(), &api.EmbedRequest{Model: "large", Input: []string{"Hi"}})
	require.NoError(t, err)
	_, err = client.List(t.Context())
	require.NoError(t, err)
	assert.Equal(t, quota.Usage{Input: 8}, rig.Settled())

	var failure api.StatusError
	require.ErrorAs(t, client.Delete(t.Context(), &api.DeleteRequest{Model: "large"}), &failure)
	assert.Contains(t, failure.ErrorMessage, "list it under unmetered")
}
