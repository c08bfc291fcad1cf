package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestPricesAreExactForOneToken(t *testing.T) {
	p := parsed(t, `
models:
  large: {input: $3, cached_input: 0.00001, cache_write: 3.125, output: 15, max_output: 32k, downgrade: Small}
  small: {input: .25, output: 16}
  local: {max_output: 100}`+oneTenant)
	assert.Equal(t, []*Price{
		{Model: "large", Priced: true, Input: 300_000, CachedInput: 1, CacheWrite: 312_500, Output: 1_500_000, MaxOutput: 32_000, Downgrade: "Small"},
		{Model: "small", Priced: true, Input: 25_000, CachedInput: 25_000, CacheWrite: 25_000, Output: 1_600_000},
		{Model: "local", MaxOutput: 100},
	}, p.Prices.All())
	assert.Equal(t, &Price{Priced: true, Input: 300_000, CachedInput: 25_000, CacheWrite: 312_500, Output: 1_600_000}, p.Prices.Dearest())
	assert.Nil(t, parsed(t, "models: {local: {max_output: 1}}"+oneTenant).Prices.Dearest())
}

func TestPricesMatchAsLimitsDo(t *testing.T) {
	// K, k and the Kelvin sign are one letter, as are the three sigmas.
	name := rapid.StringOfN(rapid.SampledFrom([]rune("akK\u212aσςΣ-")), 0, 3, -1)
	rapid.Check(t, func(t *rapid.T) {
		prices, models := Prices{byName: map[string]*Price{}}, Models{}
		for _, stem := range rapid.SliceOfN(name, 0, 8).Draw(t, "entries") {
			if entry := stem + rapid.SampledFrom([]string{"", "*"}).Draw(t, "end"); prices.add(&Price{Model: entry}) == nil {
				models = append(models, &Model{Name: entry})
			}
		}
		prices.prefixes.sort()
		models.sort()
		asked := name.Draw(t, "asked") + rapid.SampledFrom([]string{"", "", "\xff", strings.Repeat("a", 300)}).Draw(t, "tail")
		require.Equal(t, orZero(models.Match(asked)).Name, orZero(prices.Of(asked)).Model)
	})
}

func manyPrices(t testing.TB) *Prices {
	t.Helper()
	text := "models:\n  llama-*: {input: 1, output: 1}\n"
	for i := range 1000 {
		text += fmt.Sprintf("  vendor/model-%d: {input: 1, output: 1}\n", i)
	}
	p, err := Parse("weir.yaml", []byte(text+oneTenant))
	require.NoError(t, err)
	return &p.Prices
}

func TestFindingAPriceAllocatesNothing(t *testing.T) {
	prices := manyPrices(t)
	for _, model := range []string{"vendor/model-7", "Vendor/Model-7", "llama-3", "llama-" + strings.Repeat("é", 1000)} {
		assert.Zero(t, testing.AllocsPerRun(10, func() { prices.Of(model) }), model)
		assert.NotNil(t, prices.Of(model), model)
	}
}

func BenchmarkPriceOf(b *testing.B) {
	prices := manyPrices(b)
	for _, model := range []string{"vendor/model-7", "Vendor/Model-7", "llama-3"} {
		b.Run(model, func(b *testing.B) {
			for b.Loop() {
				prices.Of(model)
			}
		})
	}
}

func TestPromiseACapThatCannotWorkIsAnError(t *testing.T) {
	const (
		hard, soft = "\ntenants: {a: {limits: {cost: 5/d}}}", "\ntenants: {a: {limits: {cost: {soft: 5/d}}}}"
		price      = "input: 1, output: 1"
	)
	for _, c := range []struct{ text, want string }{
		{hard, "2: cost: no model has a price; add"},
		{"models: {m: {max_output: 1}}" + hard, "2: cost: no model has a price;"},
		{"pools: {main: {models: [large, other]}}" + hard + twoPrices, "2: cost: covers other, which has no price; add `other: {"},
		{"pools: {main: {models: [other], limits: {cost: 1/d}}}" + oneTenant + twoPrices, "1: cost: covers other,"},
		{"pools: {main: {models: {other: {limits: {cost: 1/d}}}}}" + oneTenant + twoPrices, "1: cost: covers other,"},
		{"pools: {p: {models: large, fallback: {pool: q, model: other}}, q: {}}\ndefaults: {pools: [p, q]}" + hard + twoPrices, "3: cost: covers other,"},
		{"tenants: {a: {models: {other: {limits: {cost: 1/d}}}}}" + twoPrices, "1: cost: covers other,"},
		{"tenants: {a: {models: {llama-*: {limits: {cost: 1/d}}}}}" + twoPrices, "1: cost: covers llama-*,"},
		{"defaults: {limits: {cost: 1/d}}\ntenants: {a: {}, b: {}}", "1: cost: no model has a price;"},
		{"tenants: {a: {customers: {header: X, limits: {cost: 1/d}}}}", "1: cost: no model has a price;"},
		{"tenants: {a: {customers: {header: X, plans: {p: {ids: x,\n limits: {cost: 1/d}}}}}}", "2: cost: no model has a price;"},
		{"models: {m: {" + price + "}}" + soft, "2: cost: a soft cap downgrades requests, and no model"},
		{"tenants: {a: {models: {small: {limits: {cost: {soft: 1/d}}}}}}" + twoPrices, "1: cost: a soft cap downgrades requests, and no model"},
		{"pools: {main: {models: large}}" + soft + twoPrices, "2: cost: the soft cap downgrades large to small, which none of a's pools serves;"},
		{"models: {m: {" + price + ", downgrade: M}}" + oneTenant, "1: downgrade: leads back to m itself;"},
		{"models: {m*: {" + price + ", downgrade: mini}}" + oneTenant, "1: downgrade: leads back to m* itself;"},
		{"models: {m: {" + price + ", downgrade: n}}" + oneTenant, "1: downgrade: n has no price;"},
		{"models: {m: {" + price + ", downgrade: n*}}" + oneTenant, "n* is a prefix;"},
		{"models: {m: {" + price + "}, M: {" + price + "}}" + oneTenant, "M is repeated, and letter case does not count;"},
		{"models: {m: {input: 1}}" + oneTenant, "m: has only part of a price;"},
		{"models: {m: }" + oneTenant, "m: is empty;"},
		{"models: {m: {input: 0.000003, output: 1}}" + oneTenant, "write what a million tokens cost, not one"},
		{"models: {m: {input: '0,25', output: 1}}" + oneTenant, "0,25 is not a price;"},
		{"models: {m: {input: 1000001, output: 1}}" + oneTenant, "write at most 1000000.00"},
	} {
		message := refusal(t, c.text)
		assert.Contains(t, message, c.want, c.text)
		assert.Regexp(t, messageForm, message, c.text)
	}
}

func TestACapNeedsPricesOnlyForWhatItCovers(t *testing.T) {
	parsed(t, `
pools: {paid: {models: [LARGE, small, next-*], limits: {cost: 9/d}}, local: {models: llama}}
tenants:
  capped: {pools: paid, limits: {cost: {soft: 1/d, hard: 2/d}}}
  mixed: {pools: [paid, local], models: {large: {limits: {cost: {soft: 1/d}}}}}`+twoPrices)
}
