package llm

import "github.com/weir/weir/controlplane/quota"

// MaxChoices is the most outputs that one request may ask for, over all its prompts.
const MaxChoices = 1 << 16

// Request is what weir needs to know of a body. Reuse one to avoid allocation.
type Request struct {
	// Model is empty if the request names none. It does not point into the body.
	Model string
	// Input is an estimate of all the prompts together.
	Input quota.Tokens
	// MaxInput is the most that they can be, once a server has rendered and tokenized them.
	MaxInput quota.Tokens
	// MaxOutput is the stated maximum for each choice, or zero if the request states none.
	MaxOutput quota.Tokens
	// Choices is how many outputs the model will generate: zero for embeddings.
	Choices int
	// Stream says that the client asked for a stream.
	Stream bool

	dialect Dialect
	// bodyModel is what the body names, if the path names Model; and sentTo is what SendTo chose.
	bodyModel, sentTo string
	deployed          bool
	// model is where the body names its model, or would.
	model place
	// maximums are where LimitOutput writes. The unused ones are zero.
	maximums [maximumKinds]place
	// wanted is the maximum in any member, also one that some servers ignore; or zero.
	wanted quota.Tokens
	// written is the maximum that LimitOutput wrote, or zero.
	written quota.Tokens
	edits   [editKinds]edit
}

// ParseRequest reads the body of a metered endpoint into req, replacing what was there.
// It refuses a body that a model server might read differently. An error is the message of a 400,
// and quotes nothing from the body.
func (e *Endpoint) ParseRequest(body []byte, req *Request) error {
	lastModel := req.Model
	*req = Request{dialect: e.Dialect}
	err := e.parseRequest(e.operation, body, lastModel, req)
	if e.deployment != "" {
		req.Model, req.bodyModel, req.deployed = e.deployment, req.Model, true
		req.SendTo(req.Model)
	}
	return err
}
