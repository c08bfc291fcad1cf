package llm

import (
	"slices"

	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/llm/jsonscan"
)

// ollama is the dialect of Ollama's own API. That has no rate-limit headers, so it gets OpenAI's.
type ollama struct{ openAI }

func (ollama) AppendError(dst []byte, problem Problem) []byte {
	return append(appendQuoted(append(dst, `{"error":`...), problem.Message), "}\n"...)
}

func (ollama) AppendRefusal(dst []byte, refusal quota.Refusal) []byte {
	return append(appendRefusalMessage(append(dst, `{"error":`...), refusal), "}\n"...)
}

func (d ollama) appendErrorEvent(dst []byte, problem Problem) []byte {
	return d.AppendError(dst, problem)
}

const (
	ollamaInput  = "prompt_eval_count"
	ollamaCached = "prompt_eval_cached_count"
	ollamaOutput = "eval_count"
)

var ollamaAnswers = answerShape{usageMembers: []string{ollamaInput, ollamaCached, ollamaOutput}, lines: true}

func (ollama) answers() *answerShape { return &ollamaAnswers }

func (d ollama) readEvent(data []byte, _ quota.Usage) (e event) {
	sound := true
	f := fields{Scanner: jsonscan.New(data)}
	for more := f.Object(); more; more = f.NextMember() {
		switch key := f.Key(); string(key) {
		case "done":
			e.last = string(f.Skip()) == "true"
		case "message", "response", "thinking":
			e.textSize += generatedSize(&f)
		case ollamaInput, ollamaCached, ollamaOutput:
			e.usage, e.reported = d.readUsage(ollamaAnswers.usageMember(key), f.Skip(), e.usage)
			sound = sound && e.reported
		default:
			f.Skip()
		}
	}
	if f.Failed() {
		return event{}
	}
	e.reported = e.reported && sound
	return e
}

// readUsage adds one count to those known. The prompt's includes the cached tokens, and comes first.
func (ollama) readUsage(member string, data []byte, usage quota.Usage) (quota.Usage, bool) {
	scanner := jsonscan.New(data)
	n, ok := scanner.Count(int64(quota.MaxTokens))
	switch count := quota.Tokens(n); member {
	case ollamaInput:
		usage.Input, usage.CacheRead = count, 0
	case ollamaCached:
		cached := min(count, usage.Input)
		usage.Input, usage.CacheRead = usage.Input-cached, cached
	default:
		usage.Output = count
	}
	return usage, ok && usage.Valid()
}

var (
	ollamaLayout = layout{
		members: []string{
			"model", "stream", "messages", "prompt", "input", "system", "suffix", "context", "images",
			"template", "tools", "options",
		},
		maximum: "options", absent: place{before: `"options":{"num_predict":`, after: "}"},
	}
	ollamaMessageMembers = []string{"images"}
	ollamaOptionsMembers = []string{"num_predict"}
	// ollamaNoMaximum are the ways to ask for endless output, and for a full context.
	ollamaNoMaximum = []string{"-1", "-2"}
)

func (ollama) parseRequest(op operation, body []byte, lastModel string, req *Request) error {
	r := newBodyReader(body)
	r.stream, r.chat = true, op != embed
	r.readBody(&ollamaLayout, lastModel, req, func(name string) {
		switch name {
		case "messages":
			r.readConversation(func() {
				r.eachKnown(ollamaMessageMembers, func(string) { r.readOllamaImages(r.setAside) })
			})
		case "images":
			r.readOllamaImages(r.attach)
		case "template": // A program, which can repeat the prompt.
			if r.measure() > len(`""`) {
				r.attach(unseen, 0)
			}
		case "tools":
			r.readExtra()
			r.tools = true
		case "options":
			r.readOllamaOptions(req)
		default:
			r.readPrompts()
		}
	})
	r.fill(op, req)
	return r.end(body)
}

func (r *bodyReader) readOllamaImages(count func(m medium, size int)) {
	if r.Peek() != jsonscan.Array {
		r.refuse("images", "must be a list")
		r.Skip()
		return
	}
	for more := r.Array(); more; more = r.NextElement() {
		count(image, r.measure())
	}
}

func (r *bodyReader) readOllamaOptions(req *Request) {
	kind, start := r.Peek(), r.Offset()
	if kind != jsonscan.Object {
		if r.Skip(); kind != jsonscan.Null {
			r.refuse("options", "must be an object")
		}
		req.maximums[0] = place{start, r.Offset(), `{"num_predict":`, "}"}
		return
	}
	more := r.Object()
	req.maximums[0] = absentMember(`"num_predict":`, start, !more)
	known := members{names: ollamaOptionsMembers}
	for ; more; more = r.NextMember() {
		name := r.member(&known)
		r.Peek()
		switch ahead := r.Scanner; {
		case name == "":
			r.Skip()
		case slices.Contains(ollamaNoMaximum, string(ahead.Skip())):
			req.maximums[0] = place{start: r.Offset(), end: ahead.Offset()}
			r.Skip()
		default:
			r.readSoleMaximum(name, req)
		}
	}
}
