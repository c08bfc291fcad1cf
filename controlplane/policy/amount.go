package policy

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// units are the suffixes that one kind of amount may have.
type units struct {
	sizes map[string]*big.Rat
	// symbol follows the prefix when an amount is printed.
	symbol   string
	examples string
}

var (
	decimalPrefixes = []string{"", "k", "M", "G", "T"}

	countUnits = units{sizes: countSizes(), examples: "16, 1_000, 200k or 1.5M"}
	byteUnits  = units{sizes: byteSizes(), symbol: "B", examples: "512kB, 10MB, 1MiB or 80Mbit"}

	parseCount = countUnits.parseWhole
	parseSize  = byteUnits.parseWhole
)

func unitsOf(resource Resource) *units {
	if resource == Bytes {
		return &byteUnits
	}
	return &countUnits
}

func countSizes() map[string]*big.Rat {
	sizes := map[string]*big.Rat{"K": big.NewRat(1000, 1)}
	size := int64(1)
	for _, prefix := range decimalPrefixes {
		sizes[prefix] = big.NewRat(size, 1)
		size *= 1000
	}
	return sizes
}

func byteSizes() map[string]*big.Rat {
	prefixes := countSizes()
	for i, prefix := range []string{"Ki", "Mi", "Gi", "Ti"} {
		prefixes[prefix] = big.NewRat(1024<<(10*i), 1)
	}
	sizes := map[string]*big.Rat{}
	for prefix, size := range prefixes {
		sizes[prefix], sizes[prefix+"B"] = size, size
		// "bit" spelt out leaves no doubt in lower case, which is how tc writes it.
		bits := new(big.Rat).Quo(size, big.NewRat(8, 1))
		sizes[prefix+"bit"], sizes[strings.ToLower(prefix)+"bit"], sizes[prefix+"bits"] = bits, bits, bits
	}
	return sizes
}

var (
	amountPattern = regexp.MustCompile(`^(\d[\d_]{0,31}(?:\.\d{1,18})?|\.\d{1,18})\s*([A-Za-z]*)$`)
	// grouped matches what is a thousand in one country, and one in another.
	grouped = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$|^\d+,\d`)
)

// parse reads a decimal number and its suffix, exactly.
func (u *units) parse(text string) (*big.Rat, error) {
	if grouped.MatchString(text) {
		return nil, fmt.Errorf("%s could have a decimal mark or a thousands separator; write it like 1.5 or 1_500", show(text))
	}
	parts := amountPattern.FindStringSubmatch(text)
	if parts == nil {
		return nil, fmt.Errorf("%s is not an amount; write it like %s", show(text), u.examples)
	}
	number, suffix := parts[1], parts[2]
	size, known := u.sizes[suffix]
	if !known {
		return nil, u.suffixError(number, suffix)
	}
	digits := strings.ReplaceAll(number, "_", "")
	amount, _ := new(big.Rat).SetString(digits)
	if amount.Mul(amount, size).Cmp(big.NewRat(MaxAmount, 1)) > 0 {
		return nil, fmt.Errorf("%s is too large; write at most %s", show(text), u.format(MaxAmount))
	}
	return amount, nil
}

func (u *units) suffixError(number, suffix string) error {
	upper := strings.ToUpper(suffix)
	_, knownInCapitals := u.sizes[upper]
	switch {
	case suffix == "m":
		return fmt.Errorf("%sm could be millions, thousandths or minutes; write %[1]sM for millions", number)
	case knownInCapitals && strings.HasSuffix(upper, "B"):
		return fmt.Errorf("%s%s could be bytes or bits; write %[1]s%[3]s or %[1]s%[4]sbit", number, suffix, upper, strings.TrimSuffix(upper, "B"))
	}
	return fmt.Errorf("%s is not a unit here; write the amount like %s", show(suffix), u.examples)
}

func (u *units) parseWhole(text string) (int64, error) {
	amount, err := u.parse(text)
	if err != nil {
		return 0, err
	}
	whole, ok := toAmount(amount)
	if !ok {
		return 0, fmt.Errorf("%s is not a whole number; round it", show(text))
	}
	return whole, nil
}

func toAmount(n *big.Rat) (int64, bool) {
	return n.Num().Int64(), n.IsInt() && n.Cmp(big.NewRat(MaxAmount, 1)) <= 0
}

// format prints an amount exactly, with the largest prefix that needs at most two decimals.
func (u *units) format(amount int64) string {
	if u == &byteUnits && amount%1000 != 0 {
		for _, binary := range []string{"TiB", "GiB", "MiB", "KiB"} {
			if size := u.sizes[binary].Num().Int64(); amount%size == 0 {
				return strconv.FormatInt(amount/size, 10) + binary
			}
		}
	}
	for i := len(decimalPrefixes) - 1; i > 0; i-- {
		prefix := decimalPrefixes[i]
		if size := u.sizes[prefix].Num().Int64(); amount >= size && amount%(size/100) == 0 {
			decimal := big.NewRat(amount, size).FloatString(2)
			return strings.TrimSuffix(strings.TrimRight(decimal, "0"), ".") + prefix + u.symbol
		}
	}
	return strconv.FormatInt(amount, 10) + u.symbol
}
