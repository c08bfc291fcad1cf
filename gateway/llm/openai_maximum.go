package llm

import "github.com/weir/weir/controlplane/quota"

// The members that can bound the output. Where there are several, llama.cpp obeys the last of
// these, and vLLM the last but n_predict, which it ignores.
const (
	maxTokens = iota
	maxCompletionTokens
	nPredict
	maximumKinds
)

var maximumKeys = [...]string{maxTokens: `"max_tokens":`, maxCompletionTokens: `"max_completion_tokens":`}

// preferredMaximum is the member to add to a body with none that every server obeys. Adding both
// is no option: OpenAI refuses the pair, and its reasoning models refuse max_tokens.
func preferredMaximum(op operation) int {
	if op == chat {
		return maxCompletionTokens
	}
	return maxTokens
}

// statedMaximum is what a body says of its output's length.
type statedMaximum struct {
	// value is that of every member that is not null, and name is one of them.
	value int64
	name  string
	// numbers and nulls are where the members stand, and absent is where the preferred one would.
	numbers, nulls [maximumKinds]place
	absent         place
}

// readMaximum allows zero. Some servers take it for no bound, and so does Request.
func (r *openAIRequest) readMaximum(kind int, name string) {
	m := &r.maximum
	r.Peek()
	start := r.Offset()
	if r.null() {
		m.nulls[kind] = place{start: start, end: r.Offset()}
		return
	}
	value := r.count(name, 0, int64(quota.MaxTokens))
	if m.name != "" && value != m.value {
		r.refuse(name, "differs from "+m.name+"; give only one of them")
	}
	m.value, m.name, m.numbers[kind] = value, name, place{start: start, end: r.Offset()}
}

func (m *statedMaximum) fill(req *Request, op operation) {
	req.wanted, req.maximums = quota.Tokens(m.value), m.numbers
	if m.nulls[nPredict] != (place{}) { // It comes before the others, so it is not left to chance.
		req.maximums[nPredict] = m.nulls[nPredict]
	}
	switch preferred := preferredMaximum(op); {
	case m.numbers[maxTokens] != place{}, m.numbers[preferred] != place{}:
		req.MaxOutput = req.wanted
	case m.nulls[preferred] != place{}:
		req.maximums[preferred] = m.nulls[preferred]
	default:
		req.maximums[preferred] = m.absent
	}
}
