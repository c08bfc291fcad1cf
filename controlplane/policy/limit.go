package policy

import "time"

// Resource is what a limit counts.
type Resource uint8

// The resources. The zero Resource is none of them.
const (
	Requests Resource = iota + 1
	Tokens
	InputTokens
	OutputTokens
	CachedTokens
	Cost // in Money
	Concurrency
	Bytes
	Connections
	Refusals
	// Resources is one more than the last Resource, to size an array by.
	Resources
)

var resourceNames = [Resources]string{
	Requests: "requests", Concurrency: "concurrency", Cost: "cost",
	Tokens: "tokens", InputTokens: "input_tokens", OutputTokens: "output_tokens", CachedTokens: "cached_tokens",
	Bytes: "bytes", Connections: "connections", Refusals: "refusals",
}

// String returns the resource's key in the policy.
func (r Resource) String() string { return resourceNames[r] }

// InPool returns the name that status and metrics give to a pool's limit on the resource.
func (r Resource) InPool() string { return "pool_" + r.String() }

// InCustomer returns the name that status and metrics give to a customer's limit on the resource.
func (r Resource) InCustomer() string { return "customer_" + r.String() }

// CountsTokens reports whether the resource is some kind of token.
func (r Resource) CountsTokens() bool { return Tokens <= r && r <= CachedTokens }

// Algorithm is how a rate is counted.
type Algorithm uint8

// The algorithms.
const (
	// Bucket refills steadily, and allows up to Burst at once.
	Bucket Algorithm = iota
	// Sliding never allows more than Amount in any Period.
	Sliding
	// Fixed allows Amount in each Period of the clock.
	Fixed
	// Daily and Monthly are budgets: they allow Amount in each day or month of the policy's calendar.
	// Their Period is nominal, 24 hours or 30 days.
	Daily
	Monthly
	// Algorithms is one more than the last Algorithm.
	Algorithms
)

// String returns the algorithm's name in the policy.
func (a Algorithm) String() string {
	return [Algorithms]string{Bucket: "bucket", Sliding: "sliding", Fixed: "fixed", Daily: "daily", Monthly: "monthly"}[a]
}

// MaxAmount bounds every amount and burst, which keeps sums of them far from overflow.
const MaxAmount = 1_000_000_000_000_000

// Limit allows Amount of a Resource in each Period, and up to Burst at once.
// An Amount of zero allows nothing. Concurrency has only an Amount.
// Except in a Bucket, Burst equals Amount.
type Limit struct {
	Resource  Resource
	Algorithm Algorithm
	// Soft marks a cost cap that downgrades requests, and refuses none.
	Soft   bool
	Amount int64
	Period time.Duration
	Burst  int64
}

// IsBudget reports whether the limit is for a day or a month. Every limit on Cost is.
func (l Limit) IsBudget() bool { return l.Algorithm == Daily || l.Algorithm == Monthly }

// PerSecond returns the rate that a limit with a Period allows in the long run.
func (l Limit) PerSecond() float64 { return float64(l.Amount) / l.Period.Seconds() }

// Limits are in order of Resource. What is unlimited is absent. No two have the same
// Resource, Algorithm, Period and Soft.
type Limits []Limit

// Find returns the first limit on a resource.
func (l Limits) Find(resource Resource) (Limit, bool) {
	for _, limit := range l {
		if limit.Resource == resource {
			return limit, true
		}
	}
	return Limit{}, false
}

// Slowest returns the rate on a resource that allows least in the long run, or the zero Limit.
// A budget is not a rate.
func (l Limits) Slowest(resource Resource) (slowest Limit) {
	for _, limit := range l {
		if limit.Resource == resource && !limit.IsBudget() && (slowest.Resource == 0 || limit.PerSecond() < slowest.PerSecond()) {
			slowest = limit
		}
	}
	return slowest
}
