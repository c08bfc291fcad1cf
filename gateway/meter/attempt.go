package meter

import (
	"net/http"
	"time"

	"github.com/weir/weir/controlplane/admission"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/llm"
)

// timePerToken judges the output of an abandoned request that showed none: 50 tokens a second.
const timePerToken = 20 * time.Millisecond

// Ending is how an admitted request came to its end.
type Ending int

// The endings.
const (
	Completed Ending = iota // the whole answer came
	Failed                  // the model server gave no answer
	Abandoned               // one side left, stalled or was preempted while the model was at work
)

// Attempt is what a gateway knows of a request that reached a model server.
type Attempt struct {
	Request *llm.Request
	Reader  *llm.Reader
	SentAt  time.Time
	// Status is the answer's, or zero unless Reader is reading that.
	Status int
	// Generating says that the stream has had its first token.
	Generating bool
	Preempted  bool
}

// Settlement returns what the server reported, or else the best judgement of what it did.
func (a Attempt) Settlement(how Ending) admission.Settlement {
	if how == Failed || how == Abandoned && a.Preempted && !a.Generating { // The client had nothing of use.
		return admission.Settlement{}
	}
	usage := quota.Usage{Input: a.Request.Input}
	if a.Status != 0 {
		var reported bool
		if usage, reported = a.Reader.Usage(); reported {
			return admission.Settlement{Usage: usage}
		}
		if a.Status >= http.StatusMultipleChoices {
			return admission.Settlement{}
		}
	}
	if how == Abandoned && !a.Request.Stream && !a.Preempted {
		each := quota.Tokens(time.Since(a.SentAt) / timePerToken)
		usage.Output = max(usage.Output, min(each*quota.Tokens(a.Request.Choices), a.Request.MostOutput()))
	}
	return admission.Settlement{Usage: usage, Estimated: usage != quota.Usage{}}
}

// Overloaded reports whether a model server's status says that it has too much to do.
func Overloaded(status int) bool {
	const anthropicOverloaded = 529
	return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable || status == anthropicOverloaded
}
