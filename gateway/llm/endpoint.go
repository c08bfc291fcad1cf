// Package llm speaks the API dialects of model servers: it reads a request's size, reads an
// answer's usage, and words errors and rate-limit headers. It takes bytes and does no I/O, so
// every gateway can use it.
package llm

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/weir/weir/controlplane/policy"
)

// Endpoint is one operation of a dialect.
type Endpoint struct {
	Dialect
	// Metered says that the operation has a JSON body and uses tokens.
	Metered bool
	// Opaque says that weir does not know the operation, and passes on any body unread.
	Opaque bool

	operation operation
}

// operation is what a metered endpoint does.
type operation uint8

const (
	chat operation = iota + 1
	complete
	embed
)

// modelPath matches the path of one model. An id may hold slashes but never two dots in a row,
// plain or encoded, or it could climb to a path that weir does not meter.
var modelPath = regexp.MustCompile(`^/v1/models/(\.?([\w:@+=~/-]|%(2[FfBb]|3[AaDd]|40)))+$`)

// Route returns the endpoint for a method and a path as sent, with or without its query.
// It matches one spelling of each path: whatever it does not know must not be forwarded.
func Route(method, path []byte) (*Endpoint, bool) {
	path, _, _ = bytes.Cut(path, []byte("?"))
	switch string(method) {
	case "POST":
		endpoint, ok := metered[string(path)]
		return endpoint, ok
	case "GET":
		if string(path) == "/v1/models" || modelPath.Match(path) {
			return openAIModels, true
		}
	}
	return nil, false
}

// RouteUnder is Route, and also finds the paths that a policy lets through unmetered. Those never
// include another spelling of a metered path, which a server might take for that path.
func RouteUnder(p *policy.Policy, method, target []byte) (*Endpoint, bool) {
	if endpoint, ok := Route(method, target); ok {
		return endpoint, true
	}
	path, _, _ := strings.Cut(string(target), "?")
	if !p.LetsThrough(path) {
		return nil, false
	}
	if _, lookalike := Route([]byte("POST"), []byte(strings.ToLower(strings.TrimSuffix(path, "/")))); lookalike {
		return nil, false
	}
	return &Endpoint{Dialect: OpenAI, Opaque: true}, true
}

var metered = map[string]*Endpoint{
	"/v1/chat/completions": openAIChat,
	"/v1/completions":      openAICompletions,
	"/v1/embeddings":       openAIEmbeddings,
}
