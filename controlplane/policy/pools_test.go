package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func poolWith(t *testing.T, keys string) *Pool {
	t.Helper()
	return parsed(t, "pools: {main: {"+keys+"}}"+oneTenant).Pools[0]
}

func TestHeadroomComesOffRatesAndBurstsButNotConcurrency(t *testing.T) {
	for keys, want := range map[string]string{
		"limits: {tokens: 1M/m, concurrency: 64}":                    "[850k/m 64]",
		"limits: {tokens: {rate: 1M/m, burst: 100k}}, headroom: 50%": "[500k/m burst 50k]",
		"limits: {requests: 7/s}, headroom: 100 %":                   "[7/s]",
		"limits: {requests: 1k/s}, headroom: 92.5%":                  "[925/s]",
		"limits: {requests: 0/s}":                                    "[0/s]",
		"limits: {requests: 1/s}":                                    "[51/m burst 1]",
		"limits: {requests: 1/h}":                                    "[51/60h burst 1]",
		"limits: {requests: [1/s, 40/m]}":                            "[3.06k/h burst 1 34/m]",
		"limits: {requests: {rate: 100/m, algorithm: sliding}}":      "[85/m sliding]",
		"limits: {requests: {rate: 1/s, algorithm: sliding}}":        "[1/1.177s sliding]",
		"limits: {requests: {rate: 10/s, algorithm: fixed}}":         "[9/s fixed]",
		"limits: {requests: {rate: 1/s, algorithm: fixed}}":          "[1/s fixed]",
	} {
		assert.Equal(t, want, fmt.Sprint(poolWith(t, keys).Limits), keys)
	}
	assert.Equal(t, "[850/m 4]", fmt.Sprint(poolWith(t, "models: {large: {limits: {tokens: 1k/m, concurrency: 4}}}").Models[0].Limits))
}

func TestHeadroomIsWithinOnePercentAndKeepsLimitsApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		headroom := percent(rapid.IntRange(10, 1000).Draw(t, "permille")) / 10
		var written Limits
		for _, algorithm := range []Algorithm{Bucket, Sliding} {
			for _, period := range []time.Duration{time.Second, time.Minute, time.Hour} {
				amount := rapid.Int64Range(1, MaxAmount).Draw(t, "amount")
				written = append(written, Limit{Requests, algorithm, false, amount, period, amount})
			}
		}
		scaled := headroom.scale(written)
		for i, limit := range scaled {
			require.InEpsilon(t, written[i].PerSecond()*float64(headroom)/100, limit.PerSecond(), 0.0101)
			require.True(t, 1 <= limit.Burst && limit.Burst <= written[i].Burst && limit.Amount <= MaxAmount, limit)
			require.False(t, slices.ContainsFunc(scaled[:i], limit.sameMeter), scaled)
		}
	})
}

func TestWholeNamesMatchBeforeTheLongestPrefix(t *testing.T) {
	models := poolWith(t, "models: ['*', llama-*, llama-3-*, Llama-3-8b, 'qwen:7b']").Models
	for name, want := range map[string]string{"llama-3-8B": "Llama-3-8b", "llama-3-70b": "llama-3-*", "llama-2": "llama-*", "qwen:7b": "qwen:7b", "": "*"} {
		assert.Equal(t, want, models.Match(name).Name, name)
	}
	assert.Nil(t, poolWith(t, "models: large").Models.Match("larger"))
}

func TestTenantThatListsNoPoolsGetsTheOnlyOneOpenToIt(t *testing.T) {
	p := parsed(t, "pools: {own: {dedicated: a, fallback: main}, main: {}}\ntenants: {a: {pools: own}, b: {}}")
	assert.Equal(t, p.Pools[1:], p.Tenants[1].Pools)
	assert.Same(t, p.Pools[1], p.Pools[0].Fallback.Pool)

	p = parsed(t, "pools: {one: {dedicated: a}, two: {dedicated: b}}\ntenants: {a: {}, b: {}}")
	assert.Equal(t, p.Pools[:1], p.Tenants[0].Pools)
	assert.Equal(t, p.Pools[1:], p.Tenants[1].Pools)
}

func TestModelLimitsMergeWithDefaultsLimitByLimit(t *testing.T) {
	p := parsed(t, `
defaults: {models: {large: {limits: {requests: 5/m, tokens: 1k/m}}}}
tenants:
  own: {models: {Large: {limits: {tokens: 2k/m}}, small: {limits: {concurrency: 2}}}}
  plain:`)
	assert.Equal(t, "[5/m 2k/m]", fmt.Sprint(p.Tenants[0].Models.Match("large").Limits))
	assert.Equal(t, "[2]", fmt.Sprint(p.Tenants[0].Models.Match("small").Limits))
	assert.Equal(t, "[5/m 1k/m]", fmt.Sprint(p.Tenants[1].Models.Match("large").Limits))
	assert.Nil(t, p.Tenants[1].Models.Match("small"))
}

func TestModelLimitsThatSomeRequestCanMeetAreAccepted(t *testing.T) {
	const pools = "pools: {a: {models: [llama-3, qwen-*], fallback: {pool: b, model: small}}, b: {models: [small, tiny]}}\n"
	for _, model := range []string{"llama-*", "qwen-7b", "qwen-7*", "small"} {
		parsed(t, pools+"tenants: {t: {pools: a, models: {"+model+": {limits: {tokens: 1/s}}}}}")
	}
	parsed(t, pools+"defaults: {models: {tiny: {limits: {tokens: 1/s}}}}\ntenants: {t: {pools: a}}")
}

func TestMaxWaitIsByPriorityUnlessWritten(t *testing.T) {
	p := parsed(t, "defaults: {priority: Batch, weight: 0.5}\ntenants: {a: {}, b: {max_wait: 5s, priority: realtime}, c: {max_wait: 0}}")
	const s = time.Second
	assert.Equal(t, &Waits{Realtime: 2 * s, Batch: 30 * s}, p.Tenants[0].MaxWait)
	assert.Equal(t, &Waits{Realtime: 5 * s, Standard: 5 * s, Batch: 5 * s}, p.Tenants[1].MaxWait)
	assert.Equal(t, &Waits{}, p.Tenants[2].MaxWait)
	assert.Equal(t, []Priority{Batch, Realtime}, []Priority{p.Tenants[0].Priority, p.Tenants[1].Priority})
	assert.Equal(t, 0.5, p.Tenants[1].Weight)
}

func TestPolicyThatCannotWorkIsRefused(t *testing.T) {
	var chain strings.Builder
	for i := range maxFallbacks + 1 {
		fmt.Fprintf(&chain, "\n  p%d: {fallback: p%d}", i, i+1)
	}
	const inA = "\ntenants: {chat: {pools: a}}"
	for _, c := range []struct{ text, want string }{
		{"pools:\n  a: {fallback: a}" + inA, "2: fallback: makes a loop, a to a;"},
		{"pools:\n  a: {fallback: b}\n  b: {fallback: c}\n  c: {fallback: {pool: a}}" + inA, "4: fallback: makes a loop, c to a to b to c;"},
		{"pools:" + chain.String() + "\n  p9: {}\n  a: {}" + inA, "2: fallback: leads through more than 8 other pools;"},
		{"pools:\n  a: {fallback: {pool: mian}}\n  main: {}" + inA, "2: pool: mian is not a pool; did you mean main?"},
		{"pools:\n  a: {fallback: {pool: b, model: smal}}\n  b: {models: small}" + inA, "2: model: pool b does not serve smal; did you mean small?"},
		{"pools:\n  a: {fallback: {pool: b, model: s*}}\n  b: {}" + inA, "2: model: s* is a prefix;"},
		{"pools:\n  a: {models: large, fallback: b}\n  b: {models: small}" + inA, "2: fallback: pool b serves none of this pool's models;"},
		{"pools:\n  a: {fallback: b}\n  b: {dedicated: x}\ntenants: {x: {pools: a}, y: {}, z: {}}", "2: fallback: would take y into pool b, which is dedicated to others;"},
		{"pools:\n  a: {fallback: b}\n  b: {fallback: c}\n  c: {dedicated: x}\ntenants: {x: {pools: b}, y: {pools: a}}", "3: fallback: would take y into pool c"},
		{"pools: {a: {dedicated: x}}\ntenants:\n  x: {}\n  y: {}", "4: y: no pool serves this tenant"},
		{"pools: {a: {dedicated: x}}\ntenants:\n  x: {}\n  y:\n    pools: a", "5: pools: pool a is dedicated to others; add y to its `dedicated`"},
		{"pools: {a: {}, b: {dedicated: [caht]}}" + inA, "1: dedicated: caht is not a tenant; did you mean chat?"},
		{"pools: {a: {dedicated: []}}" + inA, "dedicated: is an empty list;"},
		{"pools: {a: {models: large}, b: {}}\ntenants:\n  t:\n    pools: a\n    models:\n      lage: {}", "6: lage: none of the tenant's pools serves this model; did you mean large?"},
		{"pools: {a: {preempt: true, limits: {tokens: 1/s}}}" + inA, "1: preempt: frees a slot, and the pool has no limit on them;"},
		{"pools: {a: {limits: {bytes: 1MB/s}}}" + inA, "bytes: is not a key of limits;"},
		{"pools: {a: {headroom: 0.85}}" + inA, "like 85%"},
		{"pools: {a: {headroom: 120%}}" + inA, "is not from 1% to 100%"},
		{"pools: {a: {sharing: statik}}" + inA, "did you mean static?"},
		{"pools: {a: {models: []}}" + inA, "models: is empty;"},
		{"pools: {a: {models: [a*b]}}" + inA, "has a * before its end;"},
		{"pools: {a: {models: 'large, small'}}" + inA, "several as [large, small]"},
		{"pools: {a: {models: [large, Large]}}" + inA, "Large is repeated"},
		{"tenants: {a: {models: [large]}}", "write it like {large: {limits:"},
		{"tenants: {a: {weight: 0}}", "weight: 0 is not a number from 0.001 to 1000000;"},
		{"tenants: {a: {weight: NaN}}", "is not a number from"},
		{"tenants: {a: {priority: high}}", "choose from realtime, standard, batch"},
		{"tenants: {a: {max_wait: 2h}}", "write at most 1h"},
		{"tenants: {a: {reserve: max}}", "reserve: max is not known;"},
		{"kernel: {interfaces: eth0, ports: 80, unknown: {requests: [1/s, 5/m]}}" + oneTenant, "the kernel takes one rate"},
	} {
		message := refusal(t, c.text)
		assert.Contains(t, message, c.want, c.text)
		assert.Regexp(t, messageForm, message, c.text)
	}
}
