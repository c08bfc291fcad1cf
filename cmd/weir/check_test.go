package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/certs"
)

const kernelPolicy = `
kernel: {interfaces: [absent0], ports: [8443], unknown: {connections: 200/s}}
defaults: {limits: {requests: 600/m}}
tenants:
  chat:
    sources: [10.1.0.0/16]
    limits: {tokens: {rate: 200k/m, burst: 50k}, bytes: 10MB/s}
  batch:
    sources: [10.2.0.0/16]
    enforce: false
    limits: {requests: unlimited}
`

func TestCheckPrintsEffectiveLimitsAndWhatTheKernelGets(t *testing.T) {
	path := policyFile(t, "gateways: {listen: '127.0.0.1:7000'}"+kernelPolicy)
	got := weir("check", "--config", path)
	require.Equal(t, exitDone, got.exit, got.stderr)
	assert.Equal(t, `TENANT                RESOURCE     LIMIT             IN THE KERNEL
chat                  requests     600/m             3.6k/m burst 1.1k
chat                  tokens       200k/m burst 50k  -
chat                  bytes        10MB/s            10MB/s
chat                  refusals     50/s burst 500    -
batch (not enforced)  refusals     50/s burst 500    -
(unknown)             connections  200/s             200/s

weir.yaml is valid: 2 tenants, XDP on absent0 for ports [8443].
`, strings.ReplaceAll(got.stdout, path, "weir.yaml"))
}

func TestCheckPrintsPoolsAfterHeadroomAndEachTenantsShare(t *testing.T) {
	path := policyFile(t, `
kernel: {interfaces: [absent0], ports: [8443]}
gateways: {listen: '127.0.0.1:7000'}
pools:
  main:
    models: {small: {limits: {requests: 1/s}}, llama-*: {}}
    limits: {tokens: 1M/m, concurrency: 64}
    preempt: true
  checkout: {models: large, sharing: static, dedicated: chat, fallback: {pool: main, model: small}}
tenants:
  chat:
    pools: [checkout, main]
    weight: 3
    priority: realtime
    limits: {requests: [20/s, {rate: 600/m, algorithm: fixed}]}
    models: {large: {limits: {tokens: 50k/m}}}
  batch: {}
`)
	got := weir("check", "--config", path)
	require.Equal(t, exitDone, got.exit, got.stderr)
	assert.Equal(t, `POOL      MODELS          SHARING           DEDICATED TO  FALLBACK
main      small, llama-*  dynamic, preempt  -             -
checkout  large           static            chat          main (small)

POOL  RESOURCE           AFTER HEADROOM
main  tokens             850k/m
main  concurrency        64
main  requests of small  51/m burst 1

TENANT  WEIGHT  SHARE                              PRIORITY  MAX WAIT
chat    3       checkout (unlimited), 75% of main  realtime  2s
batch   1       25% of main                        standard  0s

TENANT     RESOURCE         LIMIT           IN THE KERNEL
chat       requests         20/s            -
chat       requests         600/m fixed     3.6k/m burst 1.7k
chat       refusals         50/s burst 500  -
chat       tokens of large  50k/m           -
batch      refusals         50/s burst 500  -
(unknown)  -                unlimited       -

weir.yaml is valid: 2 tenants, XDP on absent0 for ports [8443].
`, strings.ReplaceAll(got.stdout, path, "weir.yaml"))
}

func TestCheckWarnsOfWhatTheKernelCannotCountAlone(t *testing.T) {
	path := policyFile(t, kernelPolicy)
	r := decode[checkReport](t, weir("check", "--json", "--config", path))
	assert.Equal(t, checkedLimit{Resource: "requests", Limit: "600/m", Kernel: "600/m"}, r.Tenants[0].Limits[0])
	assert.Contains(t, strings.Join(r.Warnings, "\n"), "plaintext")
	assert.Contains(t, weir("check", "--config", path).stdout, "warning: "+r.Warnings[0])
}

func TestCheckLoadsCertificates(t *testing.T) {
	authority := certs.New(t)
	server, other := authority.Issue(t), authority.Issue(t)
	check := func(section, files string) outcome {
		return weir("check", "--config", policyFile(t, fmt.Sprintf(
			"%s: {listen: '127.0.0.1:8443', tls: {cert: %s, %s}}\npools: {main: {url: 'http://127.0.0.1:8000'}}\ntenants: {chat: {keys: [%s]}}\n",
			section, server.CertFile, files, chatDigest)))
	}
	assert.Equal(t, exitDone, check("proxy", "key: "+server.KeyFile).exit)
	assert.Contains(t, check("proxy", "key: "+other.KeyFile).stderr, "private key does not match")
	assert.Equal(t, exitDone, check("gateways", "key: "+server.KeyFile+", ca: "+authority.File).exit)
	assert.Contains(t, check("gateways", "key: "+server.KeyFile+", ca: "+server.KeyFile).stderr, "has no certificate")
}

const budgetPolicy = `
timezone: Europe/Berlin
models:
  large: {input: 3, cached_input: 0.3, output: 15, max_output: 32k, downgrade: small}
  small: {input: 0.075, output: 1.25}
tenants:
  chat:
    limits: {requests: 100K/day, cost: {soft: 400/mo, hard: $500/month}, refusals: unlimited}
    customers:
      header: x-customer-id
      plans: {free: {ids: [a, b], limits: {cost: 0.5/d}}}
`

func TestCheckPrintsPricesBudgetsAndPlans(t *testing.T) {
	path := policyFile(t, budgetPolicy)
	assert.Equal(t, `MODEL  INPUT /M  CACHED  CACHE WRITE  OUTPUT  MAX OUTPUT  DOWNGRADE
large  3.00      0.30    3.00         15.00   32000       small
small  0.075     0.075   0.075        1.25    -           -

TENANT  RESOURCE  LIMIT           IN THE KERNEL
chat    requests  100k/d          -
chat    cost      400.00/mo soft  -
chat    cost      500.00/mo       -

TENANT  HEADER         CUSTOMERS     RESOURCE  LIMIT FOR EACH
chat    X-Customer-Id  any           -         unlimited
chat    X-Customer-Id  free (2 ids)  cost      0.50/d

warning: tenant chat: a budget covers a model with no max_output, so answers that state no maximum are limited to 4,096 tokens; add `+"`max_output` under `models`"+`

weir.yaml is valid: 1 tenant, no kernel tier. Days begin in Europe/Berlin.
`, strings.ReplaceAll(weir("check", "--config", path).stdout, path, "weir.yaml"))
	assert.Contains(t, weir("check", "--config", path, "--json").stdout, `"input": 0.075,`)
}
