package quota

import (
	"math/bits"

	"github.com/weir/weir/controlplane/policy"
)

// Tokens is a number of a model's tokens.
type Tokens int64

// MaxTokens is the most that one count may hold. It is far above any request's use, and keeps
// sums from overflowing.
const MaxTokens Tokens = 1 << 40

// Usage is what a request consumed. No token is counted in two fields.
type Usage struct {
	Input      Tokens // neither read from a cache nor written to one
	CacheRead  Tokens
	CacheWrite Tokens
	Output     Tokens
}

// Valid reports whether every count is between zero and MaxTokens.
func (u Usage) Valid() bool {
	return min(u.Input, u.CacheRead, u.CacheWrite, u.Output) >= 0 &&
		max(u.Input, u.CacheRead, u.CacheWrite, u.Output) <= MaxTokens
}

// FreshInput is the input that the model had to process: all but the cache reads.
func (u Usage) FreshInput() Tokens { return u.Input + u.CacheWrite }

// AllInput is the whole prompt.
func (u Usage) AllInput() Tokens { return u.FreshInput() + u.CacheRead }

// Count returns the tokens that a limit on a resource counts.
func (u Usage) Count(resource policy.Resource) int64 {
	switch resource {
	case policy.InputTokens:
		return int64(u.FreshInput())
	case policy.OutputTokens:
		return int64(u.Output)
	case policy.CachedTokens:
		return int64(u.CacheRead)
	default:
		return int64(u.FreshInput() + u.Output)
	}
}

// Plus returns the sum of two usages.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Input + v.Input, u.CacheRead + v.CacheRead, u.CacheWrite + v.CacheWrite, u.Output + v.Output}
}

// Cost returns the usage's exact cost, up to policy.MaxMoney. It is zero with no price.
func (u Usage) Cost(price *policy.Price) policy.Money {
	if price == nil {
		return 0
	}
	return min(costOf(u.Input, price.Input)+costOf(u.CacheRead, price.CachedInput)+
		costOf(u.CacheWrite, price.CacheWrite)+costOf(u.Output, price.Output), policy.MaxMoney)
}

func costOf(n Tokens, each policy.Money) policy.Money {
	hi, lo := bits.Mul64(uint64(n), uint64(each))
	if hi > 0 {
		return policy.MaxMoney
	}
	return policy.Money(min(lo, uint64(policy.MaxMoney)))
}
