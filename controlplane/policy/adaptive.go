package policy

import "net/url"

// Adaptive scales a pool's limits to the load on its servers.
type Adaptive struct {
	// Metrics are the servers' Prometheus pages. There may be none.
	Metrics []*url.URL
	// Floor is the least factor: above zero, and at most 1.
	Floor float64
}
