package policy

import "net/url"

// Pool is one upstream, with limits that its tenants share.
type Pool struct {
	Name string
	// URL is nil where only other gateways route to the pool.
	URL *url.URL
	Key Secret

	// Models are those that the pool serves. It is never empty.
	Models Models
	// Limits, like those of Models, are what weir may use: headroom is already taken off.
	Limits Limits
	// Static keeps tenants from borrowing what others leave of their shares.
	Static  bool
	Preempt bool
	// Dedicated names the only tenants that may use the pool. It is empty for a shared one.
	Dedicated []string
	Fallback  *Fallback // nil if there is none; following them never loops
	Adaptive  *Adaptive // nil if the limits are fixed
}

// IsLimited reports whether the pool has anything for its tenants to share.
func (p *Pool) IsLimited() bool { return len(p.Limits) > 0 || p.Models.AreLimited() }

// Fallback is where a request goes when its pool is full, or fails before its first byte.
type Fallback struct {
	Pool *Pool
	// Model replaces the request's, unless it is empty.
	Model string
}
