package quota

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestSlidingWindowNeverAllowsMoreThanItsAmountInAPeriod(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chat := newTenant(t, "{tokens: {rate: 1000/m, algorithm: sliding}}")
		used := map[Instant]Tokens{}
		for range 50 {
			chat.pass(time.Duration(rapid.Int64Range(0, int64(20*time.Second)).Draw(t, "pause")))
			n := Tokens(rapid.IntRange(1, 1000).Draw(t, "tokens"))
			if wait := chat.ask(Request{Choices: int(n), MaxOutput: 1}).Refusal.RetryAfter; wait > 0 {
				chat.pass(wait - 1)
				chat.refused(n, "tokens")
				chat.pass(1)
				chat.admitted(n)
			}
			used[chat.now] += n
			var sum Tokens
			for at, tokens := range used {
				if chat.now.Sub(at) <= time.Minute {
					sum += tokens
				}
			}
			require.LessOrEqual(t, sum, Tokens(1000))
		}
	})
}

func TestFixedWindowStartsAfreshButKeepsDebt(t *testing.T) {
	chat := newTenant(t, "{tokens: {rate: 100/m, algorithm: fixed}}")
	chat.pass(50 * time.Second)
	late := chat.admitted(100)
	require.Equal(t, 10*time.Second, chat.refused(1, "tokens"))
	chat.pass(10 * time.Second)
	id := chat.admitted(60)
	chat.settle(late, 0)
	chat.hasTokens(40) // The refund belongs to the minute before.

	chat.settle(id, 230)
	require.Equal(t, 2*time.Minute, chat.refused(1, "tokens"))
	chat.pass(2 * time.Minute)
	chat.hasTokens(70)
}
