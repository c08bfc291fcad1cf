package model_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/model"
)

var tokens = model.Tokens{Input: 100, Cached: 40, Output: 3}

const wantUsage = `{"prompt_tokens":100,"completion_tokens":3,"total_tokens":103,"prompt_tokens_details":{"cached_tokens":40}}`

type reply struct {
	Choices []json.RawMessage
	Usage   json.RawMessage
}

func post(ctx context.Context, server *model.Server, path string, body []byte) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	server.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodPost, path, bytes.NewReader(body)))
	return recorder
}

func decode(t *testing.T, text string) (r reply) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &r), text)
	return r
}

func streamed(t *testing.T, body []byte) (chunks []reply) {
	t.Helper()
	stream, done := strings.CutSuffix(post(t.Context(), model.New(model.Config{}), model.ChatPath, body).Body.String(), "\n\ndata: [DONE]\n\n")
	require.True(t, done)
	for event := range strings.SplitSeq(stream, "\n\n") {
		chunks = append(chunks, decode(t, strings.TrimPrefix(event, "data: ")))
	}
	return chunks
}

func TestUsageIsWhatThePromptStates(t *testing.T) {
	server := model.New(model.Config{})
	for _, c := range []struct{ path, body, want string }{
		{model.ChatPath, string(model.Request{Tokens: tokens}.Body()), wantUsage},
		{model.CompletionsPath, `{"prompt":"tokens=100,40,900","max_tokens":3}`, wantUsage},
		{model.EmbeddingsPath, `{"input":["tokens=100,40,3"]}`, `{"prompt_tokens":100,"total_tokens":100}`},
	} {
		assert.JSONEq(t, c.want, string(decode(t, post(t.Context(), server, c.path, []byte(c.body)).Body.String()).Usage))
	}
	assert.Equal(t, model.Stats{Tokens: model.Tokens{Input: 300, Cached: 80, Output: 6}, Completed: 3}, server.Stats())
}

func TestPromptHasFourBytesForEachToken(t *testing.T) {
	assert.InDelta(t, 4000, len(model.Tokens{Input: 1000}.Prompt()), 4)
}

func TestStreamCarriesUsageOnlyWhenAsked(t *testing.T) {
	plain := streamed(t, model.Request{Tokens: tokens, Stream: true}.Body())
	assert.Len(t, plain, 5, "the role, three tokens and the finish")
	for _, chunk := range plain {
		assert.Nil(t, chunk.Usage)
	}

	asked := streamed(t, model.Request{Tokens: tokens, Stream: true, IncludeUsage: true}.Body())
	require.Len(t, asked, 6)
	assert.Empty(t, asked[5].Choices)
	assert.JSONEq(t, wantUsage, string(asked[5].Usage))

	running := streamed(t, []byte(`{"messages":"tokens=9,0,3","stream":true,"stream_options":{"include_usage":true,"continuous_usage_stats":true}}`))
	assert.Contains(t, string(running[2].Usage), `"completion_tokens":2`)
}

func TestBadBodyGets400(t *testing.T) {
	for _, body := range []string{``, `[]`, `{"prompt":`, `{"prompt":"tokens=1"}`, `{"prompt":"tokens=1,2,3"}`, `{"stream_options":{"include_usage":true}}`} {
		assert.Equal(t, http.StatusBadRequest, post(t.Context(), model.New(model.Config{}), model.ChatPath, []byte(body)).Code, body)
	}
}

func TestRequestsBeyondTheSlotsQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := model.New(model.Config{Slots: 2, PerInputToken: time.Second / 60, PerOutputToken: time.Second})
		for range 3 {
			go post(t.Context(), server, model.ChatPath, model.Request{Tokens: tokens}.Body())
		}
		time.Sleep(3900 * time.Millisecond)
		assert.Equal(t, model.Stats{Running: 2, Waiting: 1}, server.Stats())
		time.Sleep(4 * time.Second)
		assert.EqualValues(t, 2, server.Stats().Completed)
		time.Sleep(time.Second)
		assert.EqualValues(t, 3, server.Stats().Completed)
	})
}

func TestCancelledRequestCountsTheOutputSoFar(t *testing.T) {
	for _, stream := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			server := model.New(model.Config{PerOutputToken: time.Second})
			ctx, cancel := context.WithTimeout(t.Context(), 300500*time.Millisecond)
			defer cancel()
			post(ctx, server, model.ChatPath, model.Request{Tokens: model.Tokens{Input: 10, Output: 1000}, Stream: stream}.Body())
			assert.Equal(t, model.Stats{Tokens: model.Tokens{Input: 10, Output: 300}, Cancelled: 1}, server.Stats())
		})
	}
}

func TestMetricsShowTheQueueAsSlotsChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := model.New(model.Config{Slots: 1, PerOutputToken: time.Second})
		expect := func(running, waiting string) {
			synctest.Wait()
			page := httptest.NewRecorder()
			server.ServeHTTP(page, httptest.NewRequest(http.MethodGet, model.MetricsPath, nil))
			assert.Regexp(t, `(?s)running\{[^}]*\} `+running+`\.0\n.*waiting\{[^}]*\} `+waiting+`\.0\n`, page.Body.String())
		}
		for range 6 {
			go post(t.Context(), server, model.ChatPath, model.Request{Tokens: tokens}.Body())
		}
		expect("1", "5")
		server.SetSlots(3)
		expect("3", "3")
		server.SetSlots(2)
		time.Sleep(3 * time.Second)
		expect("2", "1")
	})
}
