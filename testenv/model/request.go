package model

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// Name is the model that the server lists. It answers for any other name too.
const Name = "stand-in"

// The paths that the server answers.
const (
	ChatPath        = "/v1/chat/completions"
	CompletionsPath = "/v1/completions"
	EmbeddingsPath  = "/v1/embeddings"
	ModelsPath      = "/v1/models"
	MetricsPath     = "/metrics"
)

const (
	word          = " the" // One token, and about as long as the average one in English.
	marker        = "tokens="
	defaultOutput = 16
	maxTokens     = 1 << 24
)

// Tokens is the size of a request. As in OpenAI's usage, Cached is a part of Input.
type Tokens struct {
	Input, Cached, Output int64
}

// Prompt returns text about as long as a real prompt of t.Input tokens, which tells the server to
// report t. It starts "tokens=INPUT,CACHED,OUTPUT", which is easy to type too. Any other prompt
// counts as a token for every four bytes, and gets 16 in answer.
func (t Tokens) Prompt() string {
	head := fmt.Sprintf("%s%d,%d,%d", marker, t.Input, t.Cached, t.Output)
	return head + strings.Repeat(word, max(int(t.Input)-len(head)/len(word), 0))
}

// Request is a request to ChatPath.
type Request struct {
	Tokens
	MaxTokens    int64 // Zero states no maximum.
	Stream       bool
	IncludeUsage bool // Asks for usage at the end of a stream.
}

// Body returns the request as JSON.
func (r Request) Body() []byte {
	body := make([]byte, 0, 256+int(r.Input)*len(word))
	body = append(body, `{"model":"`+Name+`","messages":[{"role":"user","content":"`...)
	body = append(body, r.Prompt()...)
	body = append(body, `"}]`...)
	if r.MaxTokens > 0 {
		body = fmt.Appendf(body, `,"max_tokens":%d`, r.MaxTokens)
	}
	if r.Stream {
		body = append(body, `,"stream":true`...)
	}
	if r.IncludeUsage {
		body = append(body, `,"stream_options":{"include_usage":true}`...)
	}
	return append(body, '}')
}

// job is a request as the server understood it.
type job struct {
	Request
	model        string // As JSON.
	runningUsage bool   // vLLM's continuous_usage_stats.
	finishReason string
}

// parseJob reads a body. Of a repeated key the last counts, as it does in vLLM.
func parseJob(body string) (job, error) {
	root := gjson.Parse(body)
	if !root.IsObject() || !gjson.Valid(body) {
		return job{}, errors.New("the body is not a JSON object")
	}
	j := job{model: `"` + Name + `"`, finishReason: "stop"}
	var prompt string
	var olderMaximum int64
	for key, value := range root.ForEach {
		switch key.Str {
		case "model":
			j.model = value.Raw
		case "messages", "prompt", "input":
			prompt = value.Raw
		case "max_tokens":
			olderMaximum = value.Int()
		case "max_completion_tokens":
			j.MaxTokens = value.Int()
		case "stream":
			j.Stream = value.Bool()
		case "stream_options":
			j.IncludeUsage = value.Get("include_usage").Bool()
			j.runningUsage = j.IncludeUsage && value.Get("continuous_usage_stats").Bool()
		}
	}
	if j.IncludeUsage && !j.Stream {
		return job{}, errors.New("stream_options is only allowed when stream is true")
	}

	j.MaxTokens = cmp.Or(j.MaxTokens, olderMaximum) // The newer name wins, as in vLLM.
	var err error
	if j.Tokens, err = parseTokens(prompt); err != nil {
		return job{}, err
	}
	if 0 < j.MaxTokens && j.MaxTokens < j.Output {
		j.Output, j.finishReason = j.MaxTokens, "length"
	}
	return j, nil
}

func parseTokens(prompt string) (Tokens, error) {
	_, stated, found := strings.Cut(prompt, marker)
	if !found {
		return Tokens{Input: int64(len(prompt)/len(word)) + 1, Output: defaultOutput}, nil
	}
	var t Tokens
	_, err := fmt.Sscanf(stated, "%d,%d,%d", &t.Input, &t.Cached, &t.Output)
	if err != nil || min(t.Cached, t.Output) < 0 || t.Cached > t.Input || max(t.Input, t.Output) > maxTokens {
		return Tokens{}, fmt.Errorf("write %sINPUT,CACHED,OUTPUT, each from 0 to %d, with CACHED at most INPUT", marker, maxTokens)
	}
	return t, nil
}
