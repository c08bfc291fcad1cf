package policy

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func withLimits(limits string) string { return "tenants:\n  a:\n    limits:\n      " + limits }

func TestLimitSpellings(t *testing.T) {
	const s, m, h = time.Second, time.Minute, time.Hour
	for text, want := range map[string]Limit{
		"requests: 600/min":                    {Requests, Bucket, false, 600, m, 600},
		"requests: 600 / Minute":               {Requests, Bucket, false, 600, m, 600},
		"requests: 600 per hour":               {Requests, Bucket, false, 600, h, 600},
		"requests: [010/s]":                    {Requests, Bucket, false, 10, s, 10},
		"requests: 0/s":                        {Requests, Bucket, false, 0, s, 0},
		"requests: 0.5/s":                      {Requests, Bucket, false, 30, m, 1},
		"requests: 2.5/m":                      {Requests, Bucket, false, 150, h, 3},
		"tokens: 1_000_000/m":                  {Tokens, Bucket, false, 1_000_000, m, 1_000_000},
		"tokens: 1.5M/m":                       {Tokens, Bucket, false, 1_500_000, m, 1_500_000},
		"tokens: 1.001k/m":                     {Tokens, Bucket, false, 1001, m, 1001}, // 1000.9999999999999 in floating point
		"tokens: 100K/h":                       {Tokens, Bucket, false, 100_000, h, 100_000},
		"tokens: {burst: 50k, rate: 200k/m}":   {Tokens, Bucket, false, 200_000, m, 50_000},
		"concurrency: 1k":                      {Concurrency, Bucket, false, 1000, 0, 0},
		"bytes: 80Mbit/s":                      {Bytes, Bucket, false, 10_000_000, s, 10_000_000},
		"bytes: 80 Mbps":                       {Bytes, Bucket, false, 10_000_000, s, 10_000_000},
		"bytes: 100Gbit/s":                     {Bytes, Bucket, false, 12_500_000_000, s, 12_500_000_000},
		"bytes: {rate: 1MiB/s, burst: 1.5 KB}": {Bytes, Bucket, false, 1 << 20, s, 1500},
		"connections: 1/h":                     {Connections, Bucket, false, 1, h, 1},
	} {
		assert.Equal(t, want, parsed(t, withLimits(text)).Tenants[0].Limits[0], text)
	}
}

func TestDoubtfulLimitsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"tokens: 1m/m":                                    "write 1M for millions",
		"tokens: 1/M":                                     "a minute or a month",
		"tokens: 1,000/m":                                 "thousands separator",
		"tokens: 1.500/m":                                 "thousands separator",
		"tokens: 1MB/m":                                   "MB is not a unit here",
		"tokens: -1/s":                                    "is not an amount",
		"tokens: 1/10s":                                   "10s is not a period",
		"tokens: 1001T/s":                                 "is too large",
		"tokens: 0.5/h":                                   "not a whole number",
		"tokens: {rate: 1/s, burst: 0}":                   "burst: is zero",
		"tokens: {rate: 0/s, burst: 1}":                   "burst: means nothing",
		"tokens: {rate: 1/s, burst: 5/s}":                 "is not an amount",
		"tokens: []":                                      "is an empty list",
		"tokens: [1/s, unlimited]":                        "unlimited means nothing beside other limits",
		"tokens: [600/m, 500 per minute]":                 "500/m has the period and algorithm of an earlier limit",
		"tokens: {rate: 1/s, algorithm: leaky}":           "choose from bucket, sliding, fixed",
		"tokens: {rate: 5/s, algorithm: fixed, burst: 2}": "allows its whole amount at once",
		"tokens: {rate: 0.5/s, algorithm: sliding}":       "for a longer period, like 30/m",
		"bytes: [1MB/s, 10MB/m]":                          "the kernel takes one rate",
		"refusals: [1/s, 10/m]":                           "the kernel takes one rate",
		"connections: {rate: 1/s, algorithm: fixed}":      "the kernel has only buckets",
		"concurrency: [1, 2]":                             "write a single value",
		"bytes: 10Mb/s":                                   "write 10MB or 10Mbit",
		"concurrency: 16/s":                               "is not an amount",
		"concurrency: {rate: 1/s, burst: 1}":              "write a single value",
	} {
		assert.Contains(t, refusal(t, withLimits(text)), want, text)
	}
}

func TestRefusalsDefaultToTheLargerRateWithTenSecondsOfBurst(t *testing.T) {
	for text, want := range map[string]string{
		"tokens: 1/s":                               "50/s burst 500",
		"requests: 2999/m":                          "50/s burst 500",
		"requests: 3001/m":                          "3001/m burst 501",
		"requests: {rate: 1k/s, burst: 1}":          "1k/s burst 10k",
		"requests: 1000T/s":                         "1000T/s burst 1000T",
		"requests: [1k/h, 100/s, 2k/m]":             "100/s burst 1k",
		"requests: {rate: 100/s, algorithm: fixed}": "100/s burst 1k",
		"refusals: 5/s":                             "5/s burst 50",
		"refusals: {rate: 1/h}":                     "1/h burst 1",
		"refusals: {rate: 5/s, burst: 7}":           "5/s burst 7",
		"refusals: 0/s":                             "0/s",
	} {
		refusals, _ := parsed(t, withLimits(text)).Tenants[0].Limits.Find(Refusals)
		assert.Equal(t, want, refusals.String(), text)
	}
	assert.Empty(t, parsed(t, withLimits("refusals: unlimited")).Tenants[0].Limits)
}

func TestTenantsListReplacesTheWholeDefaultList(t *testing.T) {
	p := parsed(t, `
defaults: {limits: {requests: [10/s, {rate: 100/m, algorithm: Sliding}, 100/m], refusals: unlimited}}
tenants: {own: {limits: {cached_tokens: 3/s, requests: 5/m}}, plain: {}}`)
	assert.Equal(t, "[5/m 3/s]", fmt.Sprint(p.Tenants[0].Limits))
	assert.Equal(t, "[10/s 100/m sliding 100/m]", fmt.Sprint(p.Tenants[1].Limits))
}

func TestDefaultsMergeLimitByLimit(t *testing.T) {
	p := parsed(t, `
tenants:
  own: {limits: {tokens: 5/m, requests: unlimited, concurrency: 2}}
  plain:
  same: {}
defaults:
  limits: {requests: 100/s, tokens: {rate: 1k/m, burst: 10}}`)
	assert.Equal(t, "[5/m 2 50/s burst 500]", fmt.Sprint(p.Tenants[0].Limits))
	assert.Equal(t, "[100/s 1k/m burst 10 100/s burst 1k]", fmt.Sprint(p.Tenants[1].Limits))
	assert.Same(t, &p.Tenants[1].Limits[0], &p.Tenants[2].Limits[0])
}

func TestLimitsPrintAsPeopleWriteThem(t *testing.T) {
	for _, text := range []string{"tokens: 1.5M/m", "tokens: 1234/h", "bytes: 10MB/s", "bytes: 1MiB/s", "bytes: 12B/s", "concurrency: 1000"} {
		limit := parsed(t, withLimits(text)).Tenants[0].Limits[0]
		assert.Equal(t, text, limit.Resource.String()+": "+limit.String())
	}
}

func TestPrintedRateParsesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		amount := rapid.Int64Range(0, 1e6).Draw(t, "digits") * rapid.SampledFrom([]int64{1, 10, 1000, 1024, 1 << 20, 1e9}).Draw(t, "scale")
		want := Limit{
			Resource: rapid.SampledFrom([]Resource{Tokens, Bytes}).Draw(t, "resource"),
			Period:   rapid.SampledFrom([]time.Duration{time.Second, time.Minute, time.Hour}).Draw(t, "period"),
			Amount:   amount, Burst: amount,
		}
		got, err := parseLimit(want.Resource, want.String())
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
