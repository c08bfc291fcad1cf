package policy

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const twoPrices = "\nmodels: {large: {input: 3, output: 15, downgrade: small}, small: {input: 0.25, output: 1.25}}"

func budget(resource Resource, algorithm Algorithm, amount int64) Limit {
	period := map[Algorithm]time.Duration{Daily: 24 * time.Hour, Monthly: 720 * time.Hour}[algorithm]
	return Limit{Resource: resource, Algorithm: algorithm, Amount: amount, Period: period, Burst: amount}
}

func TestBudgetSpellings(t *testing.T) {
	for text, want := range map[string]Limit{
		"requests: 100K/day":          budget(Requests, Daily, 100_000),
		"requests: 0/d":               budget(Requests, Daily, 0),
		"tokens: 1.5G per Month":      budget(Tokens, Monthly, 1_500_000_000),
		"output_tokens: {rate: 5/MO}": budget(OutputTokens, Monthly, 5),
		"cost: $500/month":            budget(Cost, Monthly, int64(500*Dollar)),
		"cost: 12.50 $ / day":         budget(Cost, Daily, int64(Dollar*25/2)),
		"cost: {hard: [$ 20k/mo]}":    budget(Cost, Monthly, int64(20_000*Dollar)),
		"cost: {rate: 10M/mo}":        budget(Cost, Monthly, int64(MaxMoney)),
		"cost: 0.00000000001/d":       budget(Cost, Daily, 1),
		"cost: 9999999.99999999999/d": budget(Cost, Daily, int64(MaxMoney-1)),
	} {
		assert.Equal(t, want, parsed(t, withLimits(text)+twoPrices).Tenants[0].Limits[0], text)
	}
}

func TestDoubtfulBudgetsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"tokens: 0.5/d":                          "not a whole number",
		"tokens: $5/d":                           "is not an amount",
		"tokens: 5/week":                         "write /s, /m, /h, /d or /mo",
		"tokens: [1/d, 2 per day]":               "2/d has the period",
		"tokens: {rate: 5/d, burst: 1}":          "remove the burst",
		"tokens: {rate: 5/mo, algorithm: fixed}": "remove the algorithm",
		"bytes: 1GB/d":                           "counts no day or month",
		"connections: 1/mo":                      "counts no day or month",
		"refusals: 1/d":                          "counts no day or month",
		"cost: 500":                              "write 500/d or 500/mo",
		"cost: 500/m":                            "write 500/d or 500/mo",
		"cost: $1,000/mo":                        "thousands separator",
		"cost: €5/d":                             "weir converts none",
		"cost: -5/d":                             "is not an amount",
		"cost: 10000000.01/d":                    "write at most 10M",
		"cost: 0.000000000001/d":                 "more than 11 decimals",
		"cost: {}":                               "is empty",
		"cost: {sotf: 1/d}":                      "did you mean soft?",
		"cost: {soft: 501/mo, hard: 500/mo}":     "501.00/mo soft is above the hard one of 500.00/mo",
		"cost: {soft: 6/d, hard: 5/mo}":          "is above the hard one",
		"cost: {soft: 32/mo, hard: 1/d}":         "is above the hard one",
	} {
		message := refusal(t, withLimits(text)+twoPrices)
		assert.Contains(t, message, want, text)
		assert.Regexp(t, `^weir\.yaml:4: .+: .+; .+$`, message, text)
	}
}

func TestSoftCapKeepsTheInheritedHardOne(t *testing.T) {
	for own, want := range map[string]string{
		"{soft: 31/mo}":          "[31.00/mo soft 1.00/d 500.00/mo]",
		"{hard: 20/mo}":          "[10.00/mo soft 20.00/mo]",
		"{soft: unlimited}":      "[1.00/d 500.00/mo]",
		"{soft: 1/d, hard: 1/d}": "[1.00/d soft 1.00/d]",
		"[2/d, 0.001/mo]":        "[2.00/d 0.001/mo]",
		"unlimited":              "[]",
	} {
		p := parsed(t, withLimits("cost: "+own)+twoPrices+"\ndefaults: {limits: {refusals: unlimited, cost: {soft: 10/mo, hard: [1/d, 500/mo]}}}")
		assert.Equal(t, want, fmt.Sprint(p.Tenants[0].Limits), own)
	}
}

func TestBudgetsTakeNoHeadroomAndSetNoRefusals(t *testing.T) {
	p := parsed(t, `
pools: {main: {limits: {tokens: [100/s, 1M/d], cost: 100/mo}, models: {large: {limits: {requests: 10/d}}}}}
tenants: {a: {limits: {requests: 1G/d}}}`+twoPrices)
	assert.Equal(t, "[85/s 1M/d 100.00/mo]", fmt.Sprint(p.Pools[0].Limits))
	assert.Equal(t, "[10/d]", fmt.Sprint(p.Pools[0].Models[0].Limits))
	assert.Equal(t, "[1G/d 50/s burst 500]", fmt.Sprint(p.Tenants[0].Limits))
}

func TestMoneyPrintsExactly(t *testing.T) {
	for money, want := range map[Money]string{
		0: "0.00", 1: "0.00000000001", Dollar / 2: "0.50", -Dollar / 8: "-0.125", 500 * Dollar: "500.00", math.MinInt64: "-92233720.36854775808",
	} {
		assert.Equal(t, want, money.String())
	}
	rapid.Check(t, func(t *rapid.T) {
		want := Money(rapid.Int64Range(0, int64(MaxMoney)).Draw(t, "money"))
		got, err := parseMoney(want.String() + "00") // 1.005 alone could be a thousand and five.
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestTimezoneAndRetention(t *testing.T) {
	p := parsed(t, oneTenant)
	assert.Same(t, time.UTC, p.Timezone)
	assert.Equal(t, 13, p.LedgerMonths)
	assert.Same(t, time.UTC, parsed(t, "timezone: utc"+oneTenant).Timezone)
	assert.Equal(t, "Australia/Lord_Howe", parsed(t, "timezone: Australia/Lord_Howe"+oneTenant).Timezone.String())
	for _, zone := range []string{"Local", "+02:00", "Berlin", "Europe", "../zone"} {
		assert.Contains(t, refusal(t, "timezone: "+zone+oneTenant), "is not an IANA time zone;", zone)
	}
	for keep, want := range map[string]int{"1mo": 1, "24 Months": 24, "7y": 84} {
		assert.Equal(t, want, parsed(t, "ledger: {keep: "+keep+"}"+oneTenant).LedgerMonths, keep)
	}
	for _, keep := range []string{"13", "13m", "0mo", "90d", "1.5y", "101y"} {
		assert.Contains(t, refusal(t, "ledger: {keep: "+keep+"}"+oneTenant), "write it like 13mo", keep)
	}
}
