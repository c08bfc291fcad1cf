package policy

import "time"

// Resource is what a limit counts.
type Resource uint8

// The resources. The zero Resource is none of them.
const (
	Requests Resource = iota + 1
	Tokens
	Concurrency
	Bytes
	Connections
	Refusals
	// Resources is one more than the last Resource, to size an array by.
	Resources
)

var resourceNames = [Resources]string{
	Requests: "requests", Tokens: "tokens", Concurrency: "concurrency",
	Bytes: "bytes", Connections: "connections", Refusals: "refusals",
}

// String returns the resource's key in the policy.
func (r Resource) String() string { return resourceNames[r] }

// MaxAmount bounds every amount and burst, which keeps sums of them far from overflow.
const MaxAmount = 1_000_000_000_000_000

// Limit allows Amount of a Resource in each Period, and up to Burst at once.
// An Amount of zero allows nothing. Concurrency has only an Amount.
type Limit struct {
	Resource Resource
	Amount   int64
	Period   time.Duration
	Burst    int64
}

// Limits are in order of Resource. What is unlimited is absent.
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
