package simulate_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/simulate"
)

// comparedPolicy takes the sharing and the max_wait.
const comparedPolicy = `pools:
  main: {limits: {tokens: 980k/m}, headroom: 100%%, sharing: %s}
defaults: {max_wait: %s}
tenants: {conv: {}, code: {}}
`

var (
	update         = flag.Bool("update", false, "rewrite the tables in docs/simulate.md")
	publishedTable = regexp.MustCompile(`(?m)^\| sharing .*\n(\|.*\n)*`)
)

// score is how the two traces fared under one way of sharing.
type score struct {
	refused, conv, code float64 // percentages
	tokens              float64
	wait                time.Duration
}

func scoreOf(requests simulate.Requests) score {
	refused := func(rs simulate.Requests) float64 {
		return 100 * float64(rs.Count(simulate.Refused)) / float64(len(rs))
	}
	return score{
		refused(requests), refused(requests.Of("conv")), refused(requests.Of("code")),
		float64(requests.Tokens()), requests.Waits().Percentile(99),
	}
}

type comparison struct{ static, dynamic, twoSeconds, oneMinute, firstCome score }

func compare(t *testing.T, opts simulate.Options) comparison {
	sources := azure(t)
	shared := func(sharing, maxWait string) score {
		return scoreOf(replay(t, fmt.Sprintf(comparedPolicy, sharing, maxWait), opts, sources...).Requests)
	}
	c := comparison{static: shared("static", "0s"), dynamic: shared("dynamic", "0s"), twoSeconds: shared("dynamic", "2s"), oneMinute: shared("dynamic", "60s")}

	asOne := strings.Replace(fmt.Sprintf(comparedPolicy, "dynamic", "0s"), "conv: {}, code: {}", "both: {}", 1)
	merged := replay(t, asOne, opts, from("both", sources[0].Trace...), from("both", sources[1].Trace...)).Requests
	// Requests keep their order, so a replay with two tenants tells whose each one is.
	for i, r := range replay(t, "tenants: {conv: {}, code: {}}", opts, sources...).Requests {
		merged[i].Tenant = r.Tenant
	}
	c.firstCome = scoreOf(merged)
	return c
}

func (c comparison) table() string {
	text := "| sharing | `max_wait` | refused | of conv | of code | tokens served | beside static | p99 wait |\n|---|---|--:|--:|--:|--:|--:|--:|\n"
	add := func(sharing, maxWait string, s score) {
		text += fmt.Sprintf("| %s | %s | %.2f%% | %.2f%% | %.2f%% | %.2fM | %+.1f%% | %.1f s |\n",
			sharing, maxWait, s.refused, s.conv, s.code, s.tokens/1e6, 100*(s.tokens/c.static.tokens-1), s.wait.Seconds())
	}
	add("static halves", "0s", c.static)
	add("dynamic", "0s", c.dynamic)
	add("dynamic", "2s", c.twoSeconds)
	add("dynamic", "60s", c.oneMinute)
	add("first come, first served", "0s", c.firstCome)
	return text
}

func TestManualHasTheTablesThatTheEngineGives(t *testing.T) {
	const path = "../docs/simulate.md"
	manual, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(manual), fmt.Sprintf(comparedPolicy, "dynamic", "2s"))

	prose := publishedTable.Split(string(manual), -1)
	require.Len(t, prose, 3, "the manual has two tables")
	current := prose[0] + compare(t, usual).table() + prose[1] + compare(t, exact).table() + prose[2]
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(current), 0o600))
		return
	}
	assert.Equal(t, current, string(manual), "run `go test ./simulate -run Manual -update`")
}

func TestDynamicSharingBeatsStaticHalves(t *testing.T) {
	eachWayOfReserving(t, func(t *testing.T, opts simulate.Options) {
		c := compare(t, opts)
		assert.InDelta(t, 4, c.static.refused, 1, "percent refused by static halves")
		assert.Less(t, c.twoSeconds.refused, 0.75*c.static.refused, "percent refused with max_wait: 2s")
		assert.GreaterOrEqual(t, c.twoSeconds.tokens/c.static.tokens, 1.03, "tokens with max_wait: 2s, beside static halves")
		assert.Less(t, c.oneMinute.refused, c.firstCome.refused, "percent refused with max_wait: 60s")
	})
}
