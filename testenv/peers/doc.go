// Package peers benchmarks weir's decisions beside those of envoyproxy/ratelimit and gubernator.
//
// Each peer is pinned in a module of its own, so it is built with its own dependencies, and none of
// them reaches weir.
//
// Each server runs in its own process, on loopback TCP, with 1,000 keys that are never over their limits.
// 64 callers share one connection. They send requests that are already encoded, and read only the
// verdicts of an answer, so the figures are the servers' and not their client libraries'.
//
// A peer's decision takes one hit from one counter. weir's authenticates a key, and checks and reserves
// a request limit and a token limit. Over Envoy's protocol it also settles; otherwise only in a "pair".
package peers
