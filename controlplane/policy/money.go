package policy

// Money is an amount of the operator's currency, in units so small that a token's price is whole.
type Money int64

const (
	// Dollar is one of the currency, whichever it is. A price for a million tokens has five decimals.
	Dollar Money = 100_000_000_000
	// MaxMoney bounds a cap, and the cost of one request.
	MaxMoney = 10_000_000 * Dollar
)
