package llm_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/gateway/llm"
)

func route(request string) (*llm.Endpoint, bool) {
	method, path, _ := strings.Cut(request, " ")
	return llm.Route([]byte(method), []byte(path))
}

func TestKnownPathsAreRouted(t *testing.T) {
	for request, metered := range map[string]bool{
		"POST /v1/chat/completions?api-version=1": true,
		"POST /v1/completions":                    true,
		"POST /v1/embeddings":                     true,
		"GET /v1/models":                          false,
		"GET /v1/models/org/llama-3.1:8b":         false,
		"GET /v1/models/org%2Fllama":              false,
	} {
		if endpoint, ok := route(request); assert.True(t, ok, request) {
			assert.Equal(t, metered, endpoint.Metered, request)
		}
	}
}

func TestNoOtherSpellingOfAPathIsRouted(t *testing.T) {
	for _, request := range []string{
		"GET /v1/chat/completions", "POST /v1/chat/completions/", "POST //v1/completions", "POST /v1/models",
		"DELETE /v1/models/large", "GET /v1/models/", "GET /v1/models/../../slots", "GET /v1/models/%2e%2e/x",
		"GET /v1/models/a%2F..%2Fb", `GET /v1/models/a\b`, "GET /v1/models/a\n", "GET /metrics",
	} {
		_, ok := route(request)
		assert.False(t, ok, request)
	}
}
