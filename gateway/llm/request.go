package llm

import (
	"encoding/json"

	"github.com/weir/weir/controlplane/quota"
)

// Request is what weir needs to know of a body. Reuse one to avoid allocation.
type Request struct {
	// Model is empty if the body names none. It does not point into the body.
	Model string
	// Input is an estimate of all the prompts together.
	Input quota.Tokens
	// MaxOutput is the stated maximum for each choice, or zero if the request states none.
	MaxOutput quota.Tokens
	// Choices is how many outputs the model will generate: zero for embeddings.
	Choices int
	// Stream says that the client asked for a stream.
	Stream bool
}

// ParseRequest reads a body into req, replacing what was there. An error is the message of a 400.
func (e *Endpoint) ParseRequest(body []byte, req *Request) error {
	*req = Request{Input: quota.Tokens(len(body) / 4)}
	if e.generates {
		req.Choices = 1
	}
	return json.Unmarshal(body, req)
}

// AppendUpstream appends the pieces of the body to send upstream, given the body that was parsed.
// They point into body and r, and their total length may differ from the body's.
func (r *Request) AppendUpstream(parts [][]byte, body []byte) [][]byte {
	return append(parts, body)
}
