package forwardauth

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/gateway/llm"
)

func TestEachDialectWordsARefusalThatNamesNoLimit(t *testing.T) {
	assert.Equal(t, http.StatusServiceUnavailable, llm.RefusalStatus(storeAway))
	for _, path := range []string{"/v1/chat/completions", "/v1/messages", "/api/chat"} {
		body := llm.DialectOf([]byte(path)).AppendRefusal(nil, storeAway)
		assert.True(t, json.Valid(body), "%s", body)
		assert.Contains(t, string(body), "The store did not confirm")
	}
}
