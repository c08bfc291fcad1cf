package admission

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/controlplane/detect"
	"github.com/weir/weir/controlplane/quota"
)

const (
	watchedPool = "pools: {main: {headroom: 100%, limits: {tokens: 1000/s}}}\ntenants:\n  chat: {}\n"
	withJobs    = watchedPool + "  jobs: {owner: data@example.com}\n"
)

// watchedRig returns a rig that has begun its first minute, and its log.
func watchedRig(t *testing.T, text string) (*rig, *strings.Builder) {
	r, log := newRig(t, text), new(strings.Builder)
	r.logger = slog.New(slog.NewTextHandler(log, nil))
	r.pass(0)
	return r, log
}

// steadily has each tenant use so many tokens a second.
func (r *rig) steadily(span time.Duration, tokens map[string]quota.Tokens) {
	for range span / time.Second {
		for tenant, n := range tokens {
			r.settle(r.admitted(tenant, 10, nil), n)
		}
		r.pass(time.Second)
	}
}

func TestAlertsNameTheOwnerInStatusAndInTheLog(t *testing.T) {
	r, log := watchedRig(t, withJobs)
	r.steadily(6*time.Minute, map[string]quota.Tokens{"chat": 100, "jobs": 700})
	r.Reload(parse(t, withJobs))
	r.steadily(4*time.Minute, map[string]quota.Tokens{"chat": 100, "jobs": 700})

	assert.Equal(t, []Alert{{
		detect.PoolBusy, "main", "jobs (owner data@example.com) used the most in a minute when the pool was at 80% of its limit",
	}}, r.Pools()[0].Alerts)
	assert.Equal(t, []Alert{{
		detect.Dominant, "main", "jobs (owner data@example.com) had 88% and then 88% of the pool's tokens in two 5-minute windows",
	}}, r.status("jobs").Alerts)
	assert.Empty(t, r.status("chat").Alerts)

	r.steadily(5*time.Minute, nil)
	assert.Empty(t, r.Pools()[0].Alerts)
	assert.Empty(t, r.status("jobs").Alerts)
	for _, change := range []string{"raised", "cleared"} {
		for _, signal := range []string{detect.PoolBusy, detect.Dominant} {
			line := `msg="alert ` + change + `" tenant=jobs owner=data@example.com pool=main signal=` + signal
			assert.Equal(t, 1, strings.Count(log.String(), line), line)
		}
	}
}

func TestAlertAboutARemovedTenantClears(t *testing.T) {
	r, log := watchedRig(t, withJobs)
	r.steadily(time.Minute, map[string]quota.Tokens{"jobs": 800})
	r.Reload(parse(t, watchedPool))
	require.Len(t, r.Pools()[0].Alerts, 1)
	r.steadily(time.Minute, nil)
	assert.Contains(t, log.String(), `msg="alert cleared" tenant=jobs`)
}

func TestPoolWhoseSlotsAreFullIsBusy(t *testing.T) {
	r, _ := watchedRig(t, "pools: {main: {limits: {concurrency: 1}}}\ntenants: {chat: {}}")
	for range 60 {
		id := r.admitted("chat", 10, nil)
		r.pass(time.Second)
		r.settle(id, 1000)
	}
	assert.Len(t, r.Pools()[0].Alerts, 1)
}
