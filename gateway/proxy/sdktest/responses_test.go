package sdktest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/azure"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/proxy/proxytest"
	"github.com/weir/weir/testenv/certs"
	"github.com/weir/weir/testenv/model"
)

const wholeResponse = `{"id":"resp_1","object":"response","status":"completed","output":[{"type":"message","id":"msg_1",` +
	`"role":"assistant","content":[{"type":"output_text","text":"Hello","annotations":[]}]}],"usage":{"input_tokens":90,` +
	`"input_tokens_details":{"cached_tokens":60},"output_tokens":70,"output_tokens_details":{"reasoning_tokens":64},"total_tokens":160}}`

var responsesVendor = vendor{
	keyHeader: "Authorization", key: "Bearer " + proxytest.PoolKey, streamType: "text/event-stream", plain: wholeResponse,
	opening: events(
		`{"type":"response.created","sequence_number":0,"response":{"id":"resp_1","status":"in_progress","output":[],"usage":null}}`,
		`{"type":"response.output_text.delta","sequence_number":1,"item_id":"msg_1","output_index":0,"content_index":0,"delta":"Hello"}`),
	closing: events(`{"type":"response.completed","sequence_number":2,"response":` + wholeResponse + `}`),
}

func askResponses(ctx context.Context, url, key, model string, onText func()) (quota.Usage, error) {
	client := openai.NewClient(option.WithBaseURL(url+"/v1"), option.WithAPIKey(key))
	params := responses.ResponseNewParams{Model: model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("Hi")}}
	usageOf := func(u responses.ResponseUsage) quota.Usage {
		cached := quota.Tokens(u.InputTokensDetails.CachedTokens)
		return quota.Usage{Input: quota.Tokens(u.InputTokens) - cached, CacheRead: cached, Output: quota.Tokens(u.OutputTokens)}
	}
	if onText == nil {
		response, err := client.Responses.New(ctx, params)
		if err != nil {
			return quota.Usage{}, err
		}
		return usageOf(response.Usage), nil
	}
	var usage quota.Usage
	stream := client.Responses.NewStreaming(ctx, params)
	defer stream.Close()
	for stream.Next() {
		if stream.Current().Type == "response.output_text.delta" {
			onText()
		}
		usage = usageOf(stream.Current().Response.Usage)
	}
	return usage, stream.Err()
}

func TestOpenAISDKsResponsesWorkThroughTheProxy(t *testing.T) {
	refused, _ := checkSDK(t, responsesVendor, askResponses)
	var failure *openai.Error
	require.ErrorAs(t, refused, &failure)
	assert.Equal(t, "rate_limit_exceeded", failure.Code)
	assert.Contains(t, failure.Message, "requests: 2/h")
}

// deployment serves one of Azure's, to the holder of the pool's key.
func deployment(name string) http.Handler {
	server := model.New(model.Config{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.RequestURI != "/openai/deployments/"+name+"/chat/completions?api-version=2024-10-21" ||
			r.Header.Get("Api-Key") != proxytest.PoolKey || r.Header.Get("Authorization") != "" {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		r.URL.Path = "/v1/chat/completions"
		server.ServeHTTP(w, r)
	})
}

func startAzure(t *testing.T, config proxytest.Config) (*proxytest.Rig, openai.Client) {
	config.TLS = certs.New(t)
	rig := proxytest.Start(t, config)
	return rig, openai.NewClient(
		azure.WithEndpoint("https://"+rig.Address, "2024-10-21"), azure.WithAPIKey(proxytest.ChatKey), option.WithMaxRetries(0),
		option.WithHTTPClient(&http.Client{Transport: &http.Transport{TLSClientConfig: config.TLS.Client()}}))
}

func TestOpenAISDKForAzureWorksThroughTheProxy(t *testing.T) {
	rig, client := startAzure(t, proxytest.Config{Upstream: deployment(model.Name), Limits: "requests: 2/h"})
	chat, err := client.Chat.Completions.New(t.Context(), hello)
	require.NoError(t, err)
	stream := client.Chat.Completions.NewStreaming(t.Context(), hello)
	for stream.Next() {
		require.Len(t, stream.Current().Choices, 1)
	}
	require.NoError(t, stream.Err())
	assert.Equal(t, quota.Usage{Input: 2 * quota.Tokens(chat.Usage.PromptTokens), Output: 2 * quota.Tokens(chat.Usage.CompletionTokens)}, rig.Settled())

	var failure *openai.Error
	_, err = client.Chat.Completions.New(t.Context(), hello)
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, "rate_limit_exceeded", failure.Code)
}

func TestFallbackGoesToItsOwnAzureDeployment(t *testing.T) {
	spare := httptest.NewServer(deployment("small"))
	defer spare.Close()
	_, client := startAzure(t, proxytest.Config{
		Upstream: deployment("none"), Main: "fallback: {pool: spare, model: small}",
		Chat: "pools: [main, spare]", Other: "pools: [main]",
		Pools: `spare: {url: "` + spare.URL + `", key: "file:pool.key"}`,
	})
	chat, err := client.Chat.Completions.New(t.Context(), hello)
	require.NoError(t, err)
	assert.Equal(t, "small", chat.Model)
}
