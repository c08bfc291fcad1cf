package envoy

import (
	"cmp"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/llm"
)

// maxModel bounds a model's name, which outlives the call.
const maxModel = 512

// claim is what one descriptor says, or several about the same request.
type claim struct {
	key, tenant, model, customer string
	// named says that it has an entry for a key or a tenant, even an empty one.
	named bool
	// counts says that a request is about to be made; reports, that one has ended, and used usage.
	counts, reports bool
	usage           quota.Usage
}

// readClaim ignores a limit override, since limits come only from the policy.
func readClaim(descriptor *commonv3.RateLimitDescriptor, callHits uint32) (c claim, err error) {
	var kind string
	for _, entry := range descriptor.GetEntries() {
		switch value := entry.GetValue(); entry.GetKey() {
		case "key":
			c.key, c.named = bareKey(value), true
		case "tenant":
			c.tenant, c.named = value, true
		case "model":
			c.model = value
		case "customer":
			c.customer = value
		case "tokens":
			kind = value
		}
	}
	hits := uint64(max(callHits, 1))
	if own := descriptor.GetHitsAddend(); own != nil {
		hits = own.GetValue()
	}
	switch {
	case descriptor.GetIsNegativeHits():
		// A refund has no id to tie it to a charge, so it could make quota out of nothing.
	case hits > uint64(quota.MaxTokens):
		return c, status.Errorf(codes.InvalidArgument, "hits_addend is %d; it must be at most %d", hits, quota.MaxTokens)
	case kind == "" && hits <= 1:
		c.counts = hits == 1
	default:
		c.reports = hits > 0
		c.usage, err = usageOf(kind, quota.Tokens(hits))
	}
	return c, err
}

// bareKey takes a key, or an Authorization header that holds one.
func bareKey(value string) string {
	if key, _ := llm.Key([]byte("authorization"), []byte(value)); len(key) > 0 {
		return string(key)
	}
	return value
}

func usageOf(kind string, n quota.Tokens) (quota.Usage, error) {
	switch kind {
	case "input":
		return quota.Usage{Input: n}, nil
	case "cache_read":
		return quota.Usage{CacheRead: n}, nil
	case "cache_write":
		return quota.Usage{CacheWrite: n}, nil
	case "output", "":
		return quota.Usage{Output: n}, nil
	}
	return quota.Usage{}, status.Errorf(codes.InvalidArgument,
		"the entry tokens is %.64q; it must be input, cache_read, cache_write or output", kind)
}

// absorb adds another claim to c, if both can be about one request.
func (c *claim) absorb(other *claim) bool {
	agree := func(a, b string) bool { return a == b || a == "" || b == "" }
	if c.named != other.named || c.key != other.key || c.tenant != other.tenant || !agree(c.model, other.model) || !agree(c.customer, other.customer) {
		return false
	}
	c.model, c.customer = cmp.Or(c.model, other.model), cmp.Or(c.customer, other.customer)
	c.counts, c.reports, c.usage = c.counts || other.counts, c.reports || other.reports, c.usage.Plus(other.usage)
	return true
}

// wellFormed checks what a client may have written.
func (c *claim) wellFormed() bool {
	return len(c.model) <= maxModel && policy.ValidCustomerID(c.customer)
}
