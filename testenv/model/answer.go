package model

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

const (
	modelList  = `{"object":"list","data":[{"id":"` + Name + `","object":"model","created":1700000000,"owned_by":"weir"}]}`
	embeddings = `{"object":"list","model":%s,"data":[{"object":"embedding","index":0,"embedding":[0.6,0.8]}],` +
		`"usage":{"prompt_tokens":%d,"total_tokens":%[2]d}}`
)

// endpoint is how one path words its answers. A choice is a format that takes the text.
type endpoint struct {
	object, choice           string
	chunkObject, chunkChoice string
}

var endpoints = map[string]*endpoint{
	ChatPath: {
		"chat.completion", `"message":{"role":"assistant","content":"%s"}`,
		"chat.completion.chunk", `"delta":{"content":"%s"}`,
	},
	CompletionsPath: {"text_completion", `"text":"%s"`, "text_completion", `"text":"%s"`},
	EmbeddingsPath:  nil,
}

// answer writes the response to one job. It ignores write errors, which cancel the request's context.
type answer struct {
	job
	w        http.ResponseWriter
	endpoint *endpoint
	event    []byte // The last token's event, which is the next one's too unless it carries usage.
}

func (a *answer) begin() {
	if !a.Stream {
		return
	}
	a.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	if a.endpoint == endpoints[ChatPath] {
		_, _ = a.w.Write(a.chunk(choice(`"delta":{"role":"assistant","content":"%s"}`, "", "null"), a.usageSoFar(Tokens{a.Input, a.Cached, 0})))
	}
}

func (a *answer) token(served Tokens) {
	if a.event == nil || a.runningUsage {
		a.event = a.chunk(choice(a.endpoint.chunkChoice, word, "null"), a.usageSoFar(served))
	}
	_, _ = a.w.Write(a.event)
}

func (a *answer) flush() {
	_ = http.NewResponseController(a.w).Flush()
}

func (a *answer) end() {
	reason := strconv.Quote(a.finishReason)
	switch {
	case a.endpoint == nil:
		writeJSON(a.w, http.StatusOK, fmt.Appendf(nil, embeddings, a.model, a.Input))
	case a.Stream:
		tail := a.chunk(choice(a.endpoint.chunkChoice, "", reason), a.usageSoFar(a.Tokens))
		if a.IncludeUsage {
			tail = append(tail, a.chunk("", usage(a.Tokens))...)
		}
		_, _ = a.w.Write(append(tail, "data: [DONE]\n\n"...))
	default:
		whole := choice(a.endpoint.choice, strings.Repeat(word, int(a.Output)), reason)
		writeJSON(a.w, http.StatusOK, a.appendObject(nil, a.endpoint.object, whole, usage(a.Tokens)))
	}
}

// usageSoFar is the usage field of a chunk that has choices.
func (a *answer) usageSoFar(served Tokens) string {
	switch {
	case a.runningUsage:
		return usage(served)
	case a.IncludeUsage:
		return `,"usage":null`
	default:
		return ""
	}
}

func (a *answer) chunk(choices, usage string) []byte {
	return append(a.appendObject([]byte("data: "), a.endpoint.chunkObject, choices, usage), "\n\n"...)
}

func (a *answer) appendObject(b []byte, object, choices, usage string) []byte {
	return fmt.Appendf(b, `{"id":"cmpl-1","object":"%s","created":1700000000,"model":%s,"choices":[%s]%s}`,
		object, a.model, choices, usage)
}

func choice(format, text, finishReason string) string {
	return `{"index":0,` + fmt.Sprintf(format, text) + `,"logprobs":null,"finish_reason":` + finishReason + `}`
}

func usage(t Tokens) string {
	return fmt.Sprintf(`,"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
		t.Input, t.Output, t.Input+t.Output, t.Cached)
}

func writeError(w http.ResponseWriter, status int, err error) {
	message, _ := json.Marshal(err.Error()) // A string always encodes.
	writeJSON(w, status, fmt.Appendf(nil, `{"error":{"message":%s,"type":"invalid_request_error","param":null,"code":null}}`, message))
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}
