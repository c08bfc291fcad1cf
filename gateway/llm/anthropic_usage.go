package llm

import (
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/llm/jsonscan"
)

func (anthropic) answers() *answerShape { return &usualAnswers }

func (anthropic) readEvent(data []byte, known quota.Usage) (e event) {
	f := fields{Scanner: jsonscan.New(data)}
	for more := f.Object(); more; more = f.NextMember() {
		switch key := f.Key(); {
		case f.null():
		case string(key) == "type":
			e.last = string(f.word()) == "message_stop"
		case string(key) == "message":
			f.eachKnown(usageMember, func(string) { e.usage, e.opening = readAnthropicUsage(&f, quota.Usage{}) })
		case string(key) == "usage":
			e.usage, e.reported = readAnthropicUsage(&f, known)
		case string(key) == "delta":
			e.textSize = generatedSize(&f)
		default:
			f.Skip()
		}
	}
	if f.Failed() {
		return event{}
	}
	return e
}

func (anthropic) readUsage(_ string, data []byte, _ quota.Usage) (quota.Usage, bool) {
	return readAnthropicUsage(&fields{Scanner: jsonscan.New(data)}, quota.Usage{})
}

// readAnthropicUsage reads running totals. A count that is left out, or null, stays as it was known.
func readAnthropicUsage(f *fields, known quota.Usage) (quota.Usage, bool) {
	counts := anthropicCounts{Usage: known}
	counts.read(f)
	return counts.Plus(counts.apart), counts.found && !counts.impossible && !f.Failed()
}

// anthropicCounts is a usage object, or one of the iterations that it lists.
type anthropicCounts struct {
	quota.Usage
	// apart is the work of compacting a conversation, which is billed but left out of the totals.
	apart                         quota.Usage
	compaction, found, impossible bool
}

func (c *anthropicCounts) read(f *fields) {
	count := func() quota.Tokens {
		n, ok := f.Count(int64(quota.MaxTokens))
		c.found, c.impossible = true, c.impossible || !ok
		return quota.Tokens(n)
	}
	for more := f.Object(); more; more = f.NextMember() {
		switch key := f.Key(); {
		case f.null():
		case string(key) == "input_tokens":
			c.Input = count()
		case string(key) == "cache_read_input_tokens":
			c.CacheRead = count()
		case string(key) == "cache_creation_input_tokens":
			c.CacheWrite = count()
		case string(key) == "output_tokens":
			c.Output = count()
		case string(key) == "type":
			c.compaction = string(f.word()) == "compaction"
		case string(key) == "iterations":
			f.eachObject(func() {
				var iteration anthropicCounts
				if iteration.read(f); iteration.compaction && !iteration.impossible {
					c.apart = c.apart.Plus(iteration.Usage)
				}
			})
		default:
			f.Skip()
		}
	}
	c.impossible = c.impossible || !c.Plus(c.apart).Valid()
}
