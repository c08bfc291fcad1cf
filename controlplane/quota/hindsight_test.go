package quota

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line, parsed later, may choose another.
	os.Exit(m.Run())
}

// The model keeps every charge, rewrites one when it is refunded, and replays them all.
func TestBucketEndsAsIfRefundedTokensHadNeverBeenReserved(t *testing.T) {
	const perSecond, burst = 100, 1000
	type charge struct{ second, tokens int64 }
	type open struct {
		id     ID
		charge int
	}
	rapid.Check(t, func(t *rapid.T) {
		chat := newTenant(t, "{tokens: {rate: 100/s, burst: 1000}}")
		var (
			second  int64
			charges []charge
			opens   []open
		)
		t.Repeat(map[string]func(*rapid.T){
			"admit": func(t *rapid.T) {
				n := rapid.Int64Range(1, 600).Draw(t, "reserved")
				if d := chat.ask(reserving(Tokens(n))); d.Refusal.Limit == nil {
					opens, charges = append(opens, open{d.Reservation, len(charges)}), append(charges, charge{second, n})
				}
			},
			"settle": func(t *rapid.T) {
				if len(opens) == 0 {
					t.Skip()
				}
				i, used := rapid.IntRange(0, len(opens)-1).Draw(t, "which"), rapid.Int64Range(0, 700).Draw(t, "used")
				require.True(t, chat.settle(opens[i].id, Tokens(used)))
				reserved := charges[opens[i].charge].tokens
				charges[opens[i].charge].tokens = min(reserved, used)
				opens, charges = slices.Delete(opens, i, i+1), append(charges, charge{second, max(used-reserved, 0)})
			},
			"wait": func(t *rapid.T) {
				seconds := rapid.Int64Range(1, 4).Draw(t, "seconds")
				second += seconds
				chat.pass(time.Duration(seconds) * time.Second)
			},
			"": func(t *rapid.T) {
				var owed, at int64
				for _, c := range append(slices.Clip(charges), charge{second, 0}) {
					owed, at = max(owed-(c.second-at)*perSecond, 0)+c.tokens, c.second
				}
				chat.hasTokens(burst - owed)
				require.LessOrEqual(t, len(chat.tenant.scopes[0].rules[0].limiter.(*tokenBucket).layers.stack), len(opens)+1)
			},
		})
	})
}
