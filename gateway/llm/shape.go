package llm

import "bytes"

// answerShape says where a dialect's answers keep their usage, and how its streams are framed.
type answerShape struct {
	// usageMembers are the top-level members of a plain answer that hold usage.
	usageMembers []string
	// envelopes is how many more objects are around them in an event.
	envelopes int
	// lines says that a stream is JSON lines, and not server-sent events.
	lines bool
}

var (
	usageMember  = []string{"usage"}
	usualAnswers = answerShape{usageMembers: usageMember}
)

// usageMember returns name if it is one of usageMembers, or else "".
func (s *answerShape) usageMember(name []byte) string {
	for _, member := range s.usageMembers {
		if string(name) == member {
			return member
		}
	}
	return ""
}

// IsStream reports whether an answer with this Content-Type is a stream.
func IsStream(contentType []byte) bool {
	kind, _, _ := bytes.Cut(contentType, []byte(";"))
	kind = bytes.TrimSpace(kind)
	return equalFold(kind, "text/event-stream") || equalFold(kind, "application/x-ndjson")
}
