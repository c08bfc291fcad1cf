package policy

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestFileIsReadHoweverItWasSaved(t *testing.T) {
	const clean = "tenants:\n  chat:\n    owner: Zoë\n    limits:\n      requests: 600/m\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + clean,
		"UTF-16":           utf16,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines":      strings.ReplaceAll(clean, "\n", " \n\n"),
		"tab after colon":  strings.ReplaceAll(clean, ": ", ":\t"),
		"no-break space":   strings.ReplaceAll(clean, "600/m", "600\u00a0/\u00a0m"),
		"document markers": "---\n" + clean + "---\n",
		"JSON":             `{"tenants": {"chat": {"owner": "Zoë", "limits": {"requests": "600/m"}}}}`,
	} {
		assert.Equal(t, parsed(t, clean), parsed(t, text), name)
	}
}

func TestOwnKeysWinOverMergedOnesAndEarlierOverLater(t *testing.T) {
	p := parsed(t, `
tenants:
  a: {limits: &small {requests: &rate 1/s, tokens: 1/m, refusals: unlimited}}
  b: {limits: &large {<<: *small, tokens: 2/m, connections: *rate}}
  c: {limits: {requests: 3/s, <<: [*small, *large]}}`)
	assert.Equal(t, "[1/s 2/m 1/s]", fmt.Sprint(p.Tenants[1].Limits))
	assert.Equal(t, "[3/s 1/m 1/s]", fmt.Sprint(p.Tenants[2].Limits))
}

func TestFilePastItsBoundsIsRefused(t *testing.T) {
	chain := func(links int, format string) string {
		text := "a0: &a0 {}\n"
		for i := range links {
			text += fmt.Sprintf(format, i+1, i)
		}
		return text
	}
	for _, c := range []struct{ text, want string }{
		{strings.Repeat(" ", maxFileBytes+1), "is larger than 64MB"},
		{"[" + strings.Repeat("a,", maxValues/2), "has too many values"},
		{strings.Repeat("[", 100_000), "nests more than 32 deep"},
		{strings.Repeat("- ", 100_000), "nests more than 32 deep"},
		{chain(40, "a%d: &a%[1]d {<<: *a%d}\n"), "nests more than 32 deep"},
		{chain(20, "a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]\n"), "its aliases expand past"},
		{"[&a " + strings.Repeat("x", 100_000) + strings.Repeat(", *a", 1000) + "]", "its aliases expand past"},
		{"tenants: &a {<<: *a}", "inside its own anchor"},
	} {
		message := refusal(t, c.text)
		assert.Contains(t, message, c.want)
		assert.Regexp(t, messageForm, message)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(manualExample(f))
	f.Add(manyTenants(2))
	f.Add("timezone: Asia/Tokyo\nledger: {keep: 2y}\ntenants: {a: {limits: {cost: {soft: $1/d, hard: [2/d, 9.5/mo]}},\n" +
		"customers: {header: X, limits: {tokens: 1k/d}, plans: {p: {ids: [x], limits: {cost: 1/mo}}}}}}" + twoPrices)
	f.Add("pools: {a: {models: {m*: {limits: {tokens: [1/s, {rate: 3/m, algorithm: sliding}]}}}, headroom: 9%, dedicated: t, fallback: b}, b: {}}\n" +
		"tenants: {t: {pools: [a, b], weight: 2, max_wait: 1s, models: {mx: {limits: {concurrency: 1}}}}}")
	f.Add("defaults: &d {limits: {bytes: {rate: 1.5Mbit/s, burst: 1KiB}, refusals: 0.5 per min}}\ntenants: {a: {<<: [*d]}}")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse("weir.yaml", []byte(text))
		if err != nil {
			lines := strings.Split(err.Error(), "\n")
			for _, line := range lines[:min(len(lines), maxProblems)] {
				require.Regexp(t, messageForm, line)
				require.True(t, isPrintable(line), line)
			}
			return
		}
		require.NotEmpty(t, p.Tenants)
		for _, tenant := range p.Tenants {
			require.Equal(t, len(p.Pools) == 0, len(tenant.Pools) == 0)
			for _, l := range tenant.Limits {
				most := int64(MaxAmount)
				if l.Resource == Cost {
					most = int64(MaxMoney)
				}
				require.True(t, l.Amount >= 0 && l.Amount <= most && l.Burst >= 0 && l.Burst <= most, l)
				require.Equal(t, l.Amount > 0 && l.Resource != Concurrency, l.Burst > 0, l)
			}
		}
	})
}

// manyTenants returns a policy in which each tenant has a key, a source and one of 1,000 sets of limits.
func manyTenants(count int) string {
	var text strings.Builder
	text.WriteString("tenants:\n")
	for i := range count {
		name := fmt.Sprint("tenant-", i)
		fmt.Fprintf(&text, "  %s:\n    keys: [%s]\n    sources: [10.%d.%d.%d]\n    limits: {requests: %d/m, tokens: 200k/m, concurrency: 16}\n",
			name, digestOf(name), i>>16, i>>8&255, i&255, 600+i%1000)
	}
	return text.String()
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // What a sync.Pool held outlives one collection.
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkParse(b *testing.B) {
	for _, count := range []int{10, 1000, 100_000} {
		b.Run(fmt.Sprint(count, "_tenants"), func(b *testing.B) {
			text := []byte(manyTenants(count))
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			var p *Policy
			for b.Loop() {
				var err error
				p, err = Parse("weir.yaml", text)
				require.NoError(b, err)
			}
			withPolicy := liveHeap()
			runtime.KeepAlive(p)
			b.ReportMetric((withPolicy-liveHeap())/float64(count), "kept-B/tenant")
			runtime.KeepAlive(text)
		})
	}
}
