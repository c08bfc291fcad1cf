package sdktest

import (
	"context"
	"net/http"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/proxy/proxytest"
)

const messageHead = `{"id":"msg_1","type":"message","role":"assistant","model":"large",` +
	`"usage":{"input_tokens":9,"cache_read_input_tokens":60,"cache_creation_input_tokens":20,"output_tokens":`

var anthropicVendor = vendor{
	keyHeader: "X-Api-Key", key: proxytest.PoolKey, streamType: "text/event-stream; charset=utf-8",
	plain: messageHead + `70},"content":[{"type":"text","text":"Hello"}],"stop_reason":"end_turn"}`,
	opening: events(
		`{"type":"message_start","message":`+messageHead+`1},"content":[]}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hello"}}`),
	closing: events(
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":12,"output_tokens":70}}`,
		`{"type":"message_stop"}`),
}

var greeting = []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Hi"))}

func askAnthropic(ctx context.Context, url, key, model string, onText func()) (quota.Usage, error) {
	client := anthropic.NewClient(option.WithBaseURL(url), option.WithAPIKey(key))
	params := anthropic.MessageNewParams{Model: model, MaxTokens: 100, Messages: greeting}
	usageOf := func(u anthropic.Usage) quota.Usage {
		return quota.Usage{
			Input: quota.Tokens(u.InputTokens), CacheRead: quota.Tokens(u.CacheReadInputTokens),
			CacheWrite: quota.Tokens(u.CacheCreationInputTokens), Output: quota.Tokens(u.OutputTokens),
		}
	}
	if onText == nil {
		message, err := client.Messages.New(ctx, params)
		if err != nil {
			return quota.Usage{}, err
		}
		return usageOf(message.Usage), nil
	}
	var message anthropic.Message
	stream := client.Messages.NewStreaming(ctx, params)
	defer stream.Close()
	for stream.Next() {
		if err := message.Accumulate(stream.Current()); err != nil {
			return quota.Usage{}, err
		}
		if stream.Current().Type == "content_block_delta" {
			onText()
		}
	}
	return usageOf(message.Usage), stream.Err()
}

func TestAnthropicSDKWorksThroughTheProxy(t *testing.T) {
	refused, preempted := checkSDK(t, anthropicVendor, askAnthropic)
	var failure *anthropic.Error
	require.ErrorAs(t, refused, &failure)
	assert.EqualValues(t, "rate_limit_error", failure.Type())
	assert.Contains(t, failure.RawJSON(), "requests: 2/h")
	assert.Equal(t, "2", failure.Response.Header.Get("Anthropic-Ratelimit-Requests-Limit"))
	require.ErrorAs(t, preempted, &failure)
	assert.EqualValues(t, "overloaded_error", failure.Type())
}

func TestCountingTokensAndListingModelsCostOnlyARequest(t *testing.T) {
	counter := anthropicVendor
	counter.plain = `{"input_tokens":9}`
	rig := proxytest.Start(t, proxytest.Config{Limits: "tokens: 1/h", Upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Anthropic-Ratelimit-Requests-Limit", "4000")
		counter.ServeHTTP(w, r)
	})})
	client := anthropic.NewClient(option.WithBaseURL("http://"+rig.Address), option.WithAPIKey(proxytest.ChatKey))

	var response *http.Response
	count, err := client.Messages.CountTokens(t.Context(),
		anthropic.MessageCountTokensParams{Model: "large", Messages: greeting}, option.WithResponseInto(&response))
	require.NoError(t, err)
	assert.EqualValues(t, 9, count.InputTokens)
	assert.Empty(t, response.Header.Get("Anthropic-Ratelimit-Requests-Limit"), "the account's limits are not the tenant's")
	_, err = client.Models.List(t.Context(), anthropic.ModelListParams{})
	require.NoError(t, err)
	assert.Zero(t, rig.Settled())
	assert.EqualValues(t, 2, rig.Traffic("chat").Admitted)
}
