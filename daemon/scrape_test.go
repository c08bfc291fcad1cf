package daemon

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScrapingFollowsReloadsAndLogsABrokenPageOnce(t *testing.T) {
	t.Parallel()
	var brokenReads atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/broken" {
			brokenReads.Add(1)
			_, _ = io.WriteString(w, "vllm:num_requests_waiting NaN\n")
		} else {
			_, _ = io.WriteString(w, "vllm:num_requests_waiting 50\nvllm:num_requests_running 1\n")
		}
	}))
	defer server.Close()
	reading := func(page string) string {
		return chatPolicy("10/s") + "pools: {main: {limits: {concurrency: 8}, adaptive: {metrics: " + server.URL + page + "}}}\n"
	}
	path := policyFile(t, reading("/broken"))
	r := start(t, path)
	r.admit()
	factor := func() float64 { return r.gate.Pools()[0].Factor }

	require.Eventually(t, func() bool { return brokenReads.Load() >= 3 }, patience, poll)
	assert.Equal(t, 1.0, factor())
	assert.Equal(t, 1, strings.Count(r.log.String(), "cannot read a server's load"))

	write(t, path, reading("/overloaded"))
	require.NoError(t, r.Reload())
	require.Eventually(t, func() bool { return factor() < 1 }, patience, poll)
}
