package llm_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/llm"
)

func event(kind, members string) string {
	return "event: " + kind + "\ndata: {\"type\":\"" + kind + `"` + members + "}\n\n"
}

// dialectStreams have an opening, a token that may repeat, and a closing with room for PADDING.
var dialectStreams = []struct {
	name                    string
	endpoint                *llm.Endpoint
	opening, token, closing string
	cut, whole              quota.Usage
}{
	{
		"responses", responses,
		event("response.created", `,"response":{"usage":null}`),
		event("response.output_text.delta", `,"item_id":"msg_1","output_index":0,"content_index":0,"delta":" the"`),
		event("response.incomplete", `,"response":{"instructions":"PADDING","usage":{"input_tokens":90,`+
			`"input_tokens_details":{"cached_tokens":60},"output_tokens":70},"metadata":{"usage":{"input_tokens":0}}}`),
		quota.Usage{Output: 5}, quota.Usage{Input: 30, CacheRead: 60, Output: 70},
	},
	{
		"anthropic", messages,
		event("message_start", `,"message":{"usage":{"input_tokens":9,"cache_read_input_tokens":60,"cache_creation_input_tokens":20,"output_tokens":1}}`),
		event("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":" the"}`),
		event("message_delta", `,"usage":{"output_tokens":30}`) + event("ping", `,"a":"PADDING"`) +
			event("message_delta", `,"usage":{"input_tokens":null,"output_tokens":70}`) + event("message_stop", ""),
		quota.Usage{Input: 9, CacheRead: 60, CacheWrite: 20, Output: 5}, quota.Usage{Input: 9, CacheRead: 60, CacheWrite: 20, Output: 70},
	},
	{
		"ollama", ollamaChat, "",
		`{"model":"m","message":{"role":"assistant","content":" the"},"done":false}` + "\n",
		`{"done":true,"a":"PADDING","prompt_eval_count":90,"prompt_eval_cached_count":60,"eval_count":70}` + "\n",
		quota.Usage{Output: 5}, quota.Usage{Input: 30, CacheRead: 60, Output: 70},
	},
}

func TestEachDialectsStreamIsChargedAsFarAsItGot(t *testing.T) {
	for _, c := range dialectStreams {
		req := parse(t, c.endpoint, `{"stream":true}`)
		cut := c.opening + strings.Repeat(c.token, 5)
		for _, size := range []int{1, 7, 1000} {
			assert.Equal(t, outcome{forwarded: cut, usage: c.cut}, relayInPieces(req, cut, size), c.name)
			whole := cut + c.closing
			assert.Equal(t, outcome{forwarded: whole, usage: c.whole, reported: true}, relayInPieces(req, whole, size), c.name)
		}
		var reader llm.Reader
		reader.Reset(req, true)
		reader.Feed(nil, []byte(cut))
		assert.False(t, reader.Done(), c.name)
		reader.Feed(nil, []byte(c.closing))
		assert.True(t, reader.Done(), c.name)
	}
}

func TestHugeClosingEventDoesNotHideTheUsage(t *testing.T) {
	for _, c := range dialectStreams {
		answer := c.opening + c.token + strings.Replace(c.closing, "PADDING", strings.Repeat("a", 2<<20), 1)
		got := relayInPieces(parse(t, c.endpoint, `{"stream":true}`), answer, 15000)
		assert.Equal(t, c.whole, got.usage, c.name)
		assert.True(t, got.reported && got.forwarded == answer, c.name)
	}
}

func TestAnthropicsCompactionIsChargedBesideItsTotals(t *testing.T) {
	got := relayInPieces(parse(t, messages, `{}`), `{"usage":{"input_tokens":9,"output_tokens":2,"iterations":[`+
		`{"type":"compaction","input_tokens":500,"output_tokens":40},{"type":"message","input_tokens":9,"output_tokens":2}]}}`, 7)
	assert.Equal(t, quota.Usage{Input: 509, Output: 42}, got.usage)
}

func TestAnthropicsResetsAreTimesAndNeverEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := standings
		all.OutputTokens = all.Tokens
		fields := headers(messages.AppendLimitHeaders(nil, all))
		assert.Equal(t, time.Now().UTC().Add(4*time.Second).Format(time.RFC3339), fields["anthropic-ratelimit-requests-reset"])
		assert.Equal(t, "200000", fields["anthropic-ratelimit-output-tokens-limit"])
		assert.Equal(t, "0", fields["anthropic-ratelimit-tokens-remaining"])
		assert.NotContains(t, fields, "anthropic-ratelimit-input-tokens-limit")
	})
}

func FuzzDialectsIgnoreHowAnAnswerIsSplit(f *testing.F) {
	f.Add(`{"usage":{"output_tokens":10}{`, uint8(0))
	var requests []*llm.Request
	for _, c := range dialectStreams {
		f.Add(c.opening+c.token+c.closing, uint8(3))
		requests = append(requests, parse(f, c.endpoint, `{"stream":true}`), parse(f, c.endpoint, `{"stream":false}`))
	}
	f.Fuzz(func(t *testing.T, answer string, size uint8) {
		for _, req := range requests {
			whole := relayInPieces(req, answer, len(answer)+1)
			require.Equal(t, whole, relayInPieces(req, answer, int(size)+1))
			require.True(t, whole.usage.Valid())
			require.Equal(t, answer, whole.forwarded)
		}
	})
}

func BenchmarkDialectStream(b *testing.B) {
	for _, c := range dialectStreams {
		b.Run(c.name, func(b *testing.B) {
			var (
				reader llm.Reader
				out    []byte
			)
			req, answer := parse(b, c.endpoint, `{"stream":true}`), []byte(c.opening+strings.Repeat(c.token, 1000)+c.closing)
			b.ReportAllocs()
			for b.Loop() {
				reader.Reset(req, true)
				out = reader.Feed(out[:0], answer)
			}
		})
	}
}

func BenchmarkDialectRequest(b *testing.B) {
	for _, c := range dialectStreams {
		b.Run(c.name, func(b *testing.B) {
			var req llm.Request
			body := []byte(strings.Replace(string(prompt(texts[1].pieces, 64<<10)), `"max_tokens":500,`, "", 1))
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, c.endpoint.ParseRequest(body, &req))
			}
		})
	}
}
