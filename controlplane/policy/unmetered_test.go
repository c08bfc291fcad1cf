package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/controlplane/policy"
)

func TestUnmeteredPathThatCouldNeverMatchIsRefused(t *testing.T) {
	for _, path := range []string{"health", "/a/*/b", "/a/../b", "/a?b", "/a%20b"} {
		_, err := policy.Parse("weir.yaml", []byte("unmetered: ['"+path+"']"))
		assert.ErrorContains(t, err, "weir.yaml:1: unmetered: must be a plain path", path)
	}
}
