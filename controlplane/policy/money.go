package policy

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode"
)

// Money is an amount of the operator's currency, in units so small that a token's price is whole.
type Money int64

const (
	// Dollar is one of the currency, whichever it is. A price for a million tokens has five decimals.
	Dollar Money = 100_000_000_000
	// MaxMoney bounds a cap, and the cost of one request.
	MaxMoney = 10_000_000 * Dollar

	moneyDecimals = 11
)

var moneyUnits = units{sizes: countSizes(), examples: "500, $12.50 or 20k"}

// String returns the exact amount with no currency sign, and at least two decimals: "12.50", "0.000003".
func (m Money) String() string {
	sign, size := "", uint64(m)
	if m < 0 {
		sign, size = "-", -size
	}
	fraction := strconv.FormatUint(uint64(Dollar)+size%uint64(Dollar), 10)[1:]
	return sign + strconv.FormatUint(size/uint64(Dollar), 10) + "." + fraction[:2] + strings.TrimRight(fraction[2:], "0")
}

// withoutSign allows only a dollar sign: weir converts nothing, so a file must not seem to mix currencies.
func withoutSign(text string) (string, error) {
	number := strings.TrimSpace(strings.Trim(text, "$"))
	if strings.ContainsFunc(number, func(c rune) bool { return unicode.Is(unicode.Sc, c) }) {
		return "", fmt.Errorf("%s names a currency, and weir converts none; write every price and cap as a plain number, in the same one", show(text))
	}
	return number, nil
}

func parseMoney(text string) (Money, error) {
	number, err := withoutSign(text)
	if err != nil {
		return 0, err
	}
	amount, err := moneyUnits.parse(number)
	if err != nil {
		return 0, err
	}
	switch amount.Mul(amount, big.NewRat(int64(Dollar), 1)); {
	case amount.Cmp(big.NewRat(int64(MaxMoney), 1)) > 0:
		return 0, fmt.Errorf("%s is too large; write at most %s, or count every price and cap in thousands", show(text), moneyUnits.format(int64(MaxMoney/Dollar)))
	case !amount.IsInt():
		return 0, fmt.Errorf("%s has more than %d decimals; round it", show(text), moneyDecimals)
	}
	return Money(amount.Num().Int64()), nil
}
