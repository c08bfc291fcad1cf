// Package sdktest drives the proxy with the vendors' own SDKs, which are slow to compile.
package sdktest

import (
	"net/http"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/proxy/proxytest"
	"github.com/weir/weir/testenv/certs"
	"github.com/weir/weir/testenv/model"
)

var hello = openai.ChatCompletionNewParams{
	Model:    model.Name,
	Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("tokens=20,0,5")},
}

func start(t *testing.T, limits string, h2 bool) (*proxytest.Rig, openai.Client) {
	return startWith(t, proxytest.Config{Upstream: model.New(model.Config{}), Limits: limits}, h2)
}

func startWith(t *testing.T, config proxytest.Config, h2 bool) (*proxytest.Rig, openai.Client) {
	config.TLS = certs.New(t)
	rig := proxytest.Start(t, config)
	transport := &http.Transport{TLSClientConfig: config.TLS.Client(), ForceAttemptHTTP2: h2}
	return rig, openai.NewClient(
		option.WithBaseURL("https://"+rig.Address+"/v1"),
		option.WithAPIKey(proxytest.ChatKey),
		option.WithHTTPClient(&http.Client{Transport: transport}))
}

func TestOpenAISDKWorksThroughTheProxy(t *testing.T) {
	for _, h2 := range []bool{false, true} {
		rig, client := start(t, "concurrency: 1", h2)

		chat, err := client.Chat.Completions.New(t.Context(), hello)
		require.NoError(t, err)
		assert.EqualValues(t, 25, chat.Usage.TotalTokens)

		var streamed string
		stream := client.Chat.Completions.NewStreaming(t.Context(), hello)
		for stream.Next() {
			require.Len(t, stream.Current().Choices, 1, "the chunk with the usage was not asked for")
			streamed += stream.Current().Choices[0].Delta.Content
		}
		require.NoError(t, stream.Err())
		assert.Equal(t, chat.Choices[0].Message.Content, streamed)

		embeddings, err := client.Embeddings.New(t.Context(), openai.EmbeddingNewParams{
			Model: model.Name, Input: openai.EmbeddingNewParamsInputUnion{OfString: openai.String("tokens=8,0,0")},
		})
		require.NoError(t, err)
		assert.Len(t, embeddings.Data, 1)

		models, err := client.Models.List(t.Context())
		require.NoError(t, err)
		assert.Equal(t, model.Name, models.Data[0].ID)

		assert.Equal(t, quota.Usage{Input: 48, Output: 10}, rig.Settled())
		assert.Zero(t, rig.Traffic("chat").Refused)
	}
}

func TestOpenAISDKRecoversFromA429ByItself(t *testing.T) {
	rig, client := start(t, "requests: {rate: 2/s, burst: 1}", true)
	// On a busy machine the bucket may refill between two calls.
	for calls := 0; rig.Traffic("chat").Refused[policy.Requests] == 0; calls++ {
		require.Less(t, calls, 20)
		_, err := client.Chat.Completions.New(t.Context(), hello)
		require.NoError(t, err)
	}
	assert.EqualValues(t, 1, rig.Traffic("chat").Refused[policy.Requests], "the stated wait was enough")
}

func TestOpenAISDKUnderstandsRefusalsThatWaitingCannotMend(t *testing.T) {
	rig, client := start(t, "requests: 0/s", false)
	var failure *openai.Error

	_, err := client.Chat.Completions.New(t.Context(), hello)
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, "rate_limit_exceeded", failure.Code)
	assert.EqualValues(t, 1, rig.Traffic("chat").Refused[policy.Requests], "it did not retry")

	_, err = client.Chat.Completions.New(t.Context(), hello, option.WithAPIKey("wrong"))
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, "invalid_api_key", failure.Code)
}

func TestOpenAISDKReportsAPreemptedStream(t *testing.T) {
	_, client := startWith(t, proxytest.Config{
		Upstream: model.New(model.Config{PerOutputToken: 5 * time.Millisecond}),
		Main:     "limits: {concurrency: 1}, preempt: true", Chat: "priority: batch", Other: "priority: realtime, max_wait: 20s, weight: 3",
	}, true)
	long := hello
	long.Messages = []openai.ChatCompletionMessageParamUnion{openai.UserMessage("tokens=20,0,5000")}
	stream := client.Chat.Completions.NewStreaming(t.Context(), long)
	require.True(t, stream.Next())

	_, err := client.Chat.Completions.New(t.Context(), hello, option.WithAPIKey(proxytest.OtherKey))
	require.NoError(t, err)
	for stream.Next() {
		require.Empty(t, stream.Current().Choices[0].FinishReason)
	}
	assert.ErrorContains(t, stream.Err(), "preempted")
}
