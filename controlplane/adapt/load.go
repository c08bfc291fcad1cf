// Package adapt scales a pool's limits to the load on its servers.
package adapt

import "time"

// Interval is the time from one round of scrapes to the next.
const Interval = time.Second

// Load is what one round of scrapes read. Each figure is the mean over the servers that have it,
// and is zero if none has.
type Load struct {
	// Waiting and Running are the requests in a server's queue, and those that it is serving.
	Waiting, Running float64
	// KVCache is the part of the KV cache that is in use, from 0 to 1.
	KVCache float64
	// GPU is the part of the time that the GPUs are busy, from 0 to 1.
	GPU float64
}
