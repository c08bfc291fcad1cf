package adapt

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	vllmPage = `# HELP vllm:num_requests_waiting Requests that wait.
# TYPE vllm:num_requests_waiting gauge
vllm:num_requests_waiting{engine="0",model_name="m"} 6.0
vllm:num_requests_waiting{engine="1",model_name="m"} 10.0
vllm:num_requests_running{engine="0",model_name="m"} 32.0
vllm:kv_cache_usage_perc{engine="0",model_name="m"} 0.5
vllm:gpu_cache_usage_perc{engine="0",model_name="m"} 0.5
# TYPE vllm:time_to_first_token_seconds histogram
vllm:time_to_first_token_seconds_bucket{le="+Inf"} 3.0
vllm:time_to_first_token_seconds_count 3.0
vllm:time_to_first_token_seconds_sum 0.2
`
	sglangPage = "sglang:num_queue_reqs{tp_rank=\"0\"} 4\nsglang:num_running_reqs{tp_rank=\"0\"} 8\nsglang:token_usage{tp_rank=\"0\"} 0.25\n"
	llamaPage  = "llamacpp:requests_deferred 3\nllamacpp:requests_processing 2\nllamacpp:kv_cache_usage_ratio 1\n"
	dcgmPage   = "# TYPE DCGM_FI_DEV_GPU_UTIL gauge\nDCGM_FI_DEV_GPU_UTIL{gpu=\"0\"} 100\nDCGM_FI_DEV_GPU_UTIL{gpu=\"1\"} 50\n"
)

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func serve(t *testing.T, handler http.HandlerFunc) *url.URL {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	return address
}

func scrape(t *testing.T, addresses ...*url.URL) (Load, bool, []error) {
	scraper := NewScraper()
	defer scraper.Close()
	return scraper.Scrape(t.Context(), addresses)
}

func TestEachKindOfServerIsRead(t *testing.T) {
	for text, want := range map[string]Load{
		vllmPage:                          {Waiting: 8, Running: 32, KVCache: 0.5},
		"vllm:gpu_cache_usage_perc 0.9\n": {KVCache: 0.9},
		sglangPage:                        {Waiting: 4, Running: 8, KVCache: 0.25},
		llamaPage:                         {Waiting: 3, Running: 2},
		dcgmPage:                          {GPU: 0.75},
	} {
		p, err := parsePage([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, want, meanLoad([]page{p}))
	}
}

func TestLoadIsTheMeanOverTheServersThatHaveEachFigure(t *testing.T) {
	load, ok, _ := scrape(t, serve(t, says(vllmPage)), serve(t, says(sglangPage)), serve(t, says(dcgmPage)))
	require.True(t, ok)
	assert.Equal(t, Load{Waiting: 6, Running: 20, KVCache: 0.375, GPU: 0.75}, load)
}

func TestBrokenPageNeverAddsLoad(t *testing.T) {
	busy := serve(t, says(vllmPage))
	for cause, handler := range map[string]http.HandlerFunc{
		"is NaN":       says("vllm:num_requests_waiting NaN\n"),
		"is +Inf":      says("vllm:num_requests_waiting +Inf\n"),
		"is -1":        says("vllm:num_requests_waiting 50\nvllm:num_requests_running -1\n"),
		"is 85":        says("vllm:kv_cache_usage_perc 85\n"),
		"text format":  says("<html>\nvllm:num_requests_waiting 50\n</html>\n"),
		"Prometheus's": says("vllm:num_requests_waiting 50"), // Cut short.
		"no load":      says("go_goroutines 9\n"),
		"larger than":  says(vllmPage + strings.Repeat("\n", maxPage)),
		"256 KiB":      says(strings.Repeat(llamaPage, 10_000)),
		"64 labels":    says("sglang:token_usage{" + strings.Repeat(`a="",`, 30_000) + "} 1\n"),
		"status 404":   http.NotFound,
		"status 302":   http.RedirectHandler(busy.String(), http.StatusFound).ServeHTTP,
		"EOF":          func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"Timeout": func(w http.ResponseWriter, r *http.Request) {
			says(vllmPage)(w, r)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		},
	} {
		t.Run(cause, func(t *testing.T) {
			broken := serve(t, handler)
			load, ok, errs := scrape(t, broken)
			assert.Zero(t, load)
			assert.False(t, ok)
			assert.ErrorContains(t, errs[0], cause)

			load, ok, _ = scrape(t, broken, busy)
			assert.True(t, ok)
			assert.Equal(t, Load{Waiting: 4, Running: 16, KVCache: 0.25}, load, "it counts as idle")
		})
	}
}

func FuzzPageGivesSaneLoadOrAnError(f *testing.F) {
	for _, text := range []string{vllmPage, sglangPage, llamaPage, dcgmPage, "{}", "{\"a\"} 1\n"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		p, _ := parsePage(text)
		load := meanLoad([]page{p})
		require.GreaterOrEqual(t, min(load.Waiting, load.Running, load.KVCache, load.GPU), 0.0)
		require.LessOrEqual(t, max(load.KVCache, load.GPU), 1.0)
	})
}

func BenchmarkParsePage(b *testing.B) {
	text := []byte(vllmPage)
	for i := range 600 {
		text = fmt.Appendf(text, "vllm:latency_%d_bucket{engine=\"0\",le=\"%d.0\",model_name=\"m\"} 12.0\n", i/20, i)
	}
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		_, err := parsePage(text)
		require.NoError(b, err)
	}
}
