package llm

import (
	"encoding/json"
	"time"

	"github.com/weir/weir/controlplane/quota"
)

// Dialect words weir's own answers as one API's clients expect them. Bodies are JSON.
// Headers are HTTP/1.1 lines, "name: value\r\n"; Fields splits them for other uses.
type Dialect interface {
	// AppendError appends the body of an answer with the problem's status.
	AppendError(dst []byte, problem Problem) []byte
	// AppendRefusal appends the body of a 429.
	AppendRefusal(dst []byte, refusal quota.Refusal) []byte
	// AppendLimitHeaders appends the rate-limit headers that every answer has.
	AppendLimitHeaders(dst []byte, standings quota.Standings) []byte

	// appendErrorEvent appends the event that ends a stream with a problem.
	appendErrorEvent(dst []byte, problem Problem) []byte
	// parseRequest fills req. It reuses lastModel if the body names the same one.
	parseRequest(op operation, body []byte, lastModel string, req *Request) error
	// readEvent reads the data of one event of a stream.
	readEvent(data []byte) event
	// readUsage reads the value at the start of data, which is a plain answer's usage member.
	readUsage(data []byte) (usage quota.Usage, ok bool)
}

// Problem is any failure but a refusal.
type Problem struct {
	// Status is the HTTP status: 400, 401, 404, 408, 413, 502, 503 or 504.
	Status int
	// Code names the problem for programs, where the status alone does not.
	Code string
	// Message tells the client the cause and the fix.
	Message string
}

// appendRefusalMessage appends a JSON string that names the limit and the wait.
func appendRefusalMessage(dst []byte, refusal quota.Refusal) []byte {
	dst = append(dst, `"Rate limit reached`...)
	if limit := refusal.Limit; limit != nil {
		dst = append(dst, " for "...)
		dst = append(dst, limit.Resource.String()...)
		dst = appendName(dst, " on model ", refusal.Model)
		dst = appendName(dst, " in pool ", refusal.Pool)
		dst = append(append(dst, ": "...), limit.String()...)
	}
	switch {
	case refusal.Pool == "" || refusal.RetryAfter == quota.Never:
	case refusal.WithinShare:
		dst = append(dst, ". The pool is full"...)
	default:
		dst = append(dst, ". This tenant has used its share of the pool"...)
	}
	switch {
	case refusal.RetryAfter != quota.Never:
		dst = append(dst, ". Please try again in "...)
		dst = appendDuration(dst, max(refusal.RetryAfter, time.Millisecond))
	case countsTokens(refusal) && refusal.Limit.Amount > 0:
		dst = append(dst, ". This request is larger than the limit; shorten it, or ask for a higher limit"...)
	default:
		dst = append(dst, ". Waiting will not help; ask for a higher limit"...)
	}
	return append(dst, `."`...)
}

func countsTokens(refusal quota.Refusal) bool {
	return refusal.Limit != nil && refusal.Limit.Resource.CountsTokens()
}

// appendName continues a JSON string with a name from the policy, if there is one.
func appendName(dst []byte, lead, name string) []byte {
	if name == "" {
		return dst
	}
	quoted := appendQuoted(nil, name)
	return append(append(dst, lead...), quoted[1:len(quoted)-1]...)
}

// appendQuoted appends text as a JSON string.
func appendQuoted(dst []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // A string always marshals.
	return append(dst, quoted...)
}
