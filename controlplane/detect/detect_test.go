package detect

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scene is a pool with the tenants a and b. Its log has a line for each change.
type scene struct {
	Pool
	a, b      Tenant
	use       float64
	dedicated bool
	log       []string
}

func newScene() *scene { return &scene{a: Tenant{Name: "a"}, b: Tenant{Name: "b"}} }

// run passes minutes, in each of which the tenants send so many requests of 1,000 tokens.
func (s *scene) run(minutes, a, b int) {
	for range minutes {
		for range a {
			s.Add(&s.a, 1000)
		}
		for range b {
			s.Add(&s.b, 1000)
		}
		raised, cleared := s.Judge(s.use, s.dedicated)
		for _, alert := range raised {
			s.log = append(s.log, fmt.Sprintf("%d: +%s %s", s.minutes, alert.Signal, alert.Tenant))
		}
		for _, alert := range cleared {
			s.log = append(s.log, fmt.Sprintf("%d: -%s %s", s.minutes, alert.Signal, alert.Tenant))
		}
	}
}

func TestBusyPoolNamesItsTopTenantAndDoesNotFlap(t *testing.T) {
	s := newScene()
	for _, s.use = range []float64{0.70, 0.71, 0.69, 0.72, 0.64, 0.69} {
		s.run(1, 40, 50)
	}
	assert.Equal(t, []string{"2: +pool_busy b", "5: -pool_busy b"}, s.log)
}

func TestDoubledShareIsRaisedThenClearsOnceItIsUsual(t *testing.T) {
	s := newScene()
	s.run(20, 20, 20)
	s.run(20, 20, 100)
	s.dedicated, s.log = true, nil // Only the doubling is of interest.
	s.run(5, 100, 100)
	assert.Contains(t, s.Alerts(), Alert{ShareDoubled, "a", "went from 17% to 50% of the pool's tokens within 10 minutes"})
	s.run(20, 100, 100)
	assert.Equal(t, []string{"41: -dominant b", "42: +share_doubled a", "51: -share_doubled a"}, s.log)
}

func TestShareThatCreepsToDoubleInTenMinutesIsRaised(t *testing.T) {
	s := newScene()
	s.dedicated = true
	s.run(15, 20, 80)
	for a := 23; a <= 50; a += 3 {
		s.run(1, a, 100-a)
	}
	assert.Equal(t, []string{"24: +share_doubled a"}, s.log)
}

func TestShareThatDoublesAsNeighboursLeaveIsNoAlert(t *testing.T) {
	s := newScene()
	s.dedicated = true
	s.run(15, 20, 80)
	s.run(15, 20, 20)
	assert.Empty(t, s.log)
}

func TestDominantTenantNeedsTwoWholeWindows(t *testing.T) {
	s := newScene()
	s.run(12, 61, 39)
	s.run(5, 50, 50)
	assert.Equal(t, []string{"10: +dominant a", "13: -dominant a"}, s.log)
}

func TestDedicatedLoneAndTrivialUseRaiseNothing(t *testing.T) {
	for name, play := range map[string]func(*scene){
		"dedicated": func(s *scene) { s.dedicated = true; s.run(30, 90, 10) },
		"alone":     func(s *scene) { s.run(15, 10, 0); s.run(15, 100, 0) },
		"at 60%":    func(s *scene) { s.run(30, 60, 40) },
		"trivial":   func(s *scene) { s.use = 1; s.run(15, 0, 1); s.run(15, 2, 1) },
	} {
		s := newScene()
		play(s)
		assert.Empty(t, s.log, name)
	}
}

func TestIdleTenantIsForgottenAndCanReturn(t *testing.T) {
	s := newScene()
	s.run(1, 50, 50)
	s.run(len(history{}), 0, 50)
	require.Equal(t, []*Tenant{&s.b}, s.active)
	s.run(1, 50, 50)
	assert.Equal(t, []string{"17: +share_doubled a"}, s.log[:1])
}

func BenchmarkAdd(b *testing.B) {
	s := newScene()
	for b.Loop() {
		s.Add(&s.a, 1000)
	}
}

func BenchmarkJudge10kActive(b *testing.B) {
	var pool Pool
	tenants := make([]Tenant, 10_000)
	for b.Loop() {
		for i := range tenants {
			pool.Add(&tenants[i], 1000)
		}
		pool.Judge(0.9, false)
	}
}
