package admission

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"golang.org/x/time/rate"

	"github.com/weir/weir/controlplane/quota"
)

// shuffledNames returns tenants' names in no order that a prefetcher could follow.
func shuffledNames(n int) []string {
	names := make([]string, n)
	for i, number := range rand.New(rand.NewPCG(1, 1)).Perm(n) {
		names[i] = fmt.Sprint("tenant-", number)
	}
	return names
}

func BenchmarkDecision(b *testing.B) {
	names := shuffledNames(1000)

	b.Run("weir", func(b *testing.B) {
		g := New(parse(b, "defaults: {limits: {requests: 1M/s, tokens: 1000M/s, concurrency: 64}}\n"+
			"tenants: {"+strings.Join(names, ": {}, ")+": {}}"), Options{})
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			caller, _ := g.Identify(names[i%len(names)])
			d := g.Admit(&Request{Caller: caller, Input: 500, Choices: 1})
			if !g.Settle(d.Reservation, Settlement{Usage: quota.Usage{Input: 480, Output: 200}}) {
				b.Fatal("not admitted")
			}
		}
	})

	b.Run("x-time-rate", func(b *testing.B) {
		var mu sync.RWMutex
		limiters := map[string]*rate.Limiter{}
		for _, name := range names {
			limiters[name] = rate.NewLimiter(1e6, 1e6)
		}
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			mu.RLock()
			limiter := limiters[names[i%len(names)]]
			mu.RUnlock()
			if !limiter.Allow() {
				b.Fatal("not admitted")
			}
		}
	})
}
