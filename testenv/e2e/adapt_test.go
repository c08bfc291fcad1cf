package e2e

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/load"
	"github.com/weir/weir/testenv/model"
	"github.com/weir/weir/testenv/rig/rigtest"
)

// capacityShown returns the factor that an answer to the client shows.
func (s site) capacityShown(client *load.Client) float64 {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	response, err := client.Open(ctx, short)
	require.NoError(s.t, err)
	defer response.Body.Close()
	shown := response.Header.Get("Weir-Capacity")
	if shown == "" {
		return 1
	}
	factor, err := strconv.ParseFloat(shown, 64)
	require.NoError(s.t, err)
	return factor
}

func TestPoolShrinksToAServerThatLosesHalfItsSlots(t *testing.T) {
	s := newSite(t)
	server := s.StartModel(model.Config{Slots: 32, PerOutputToken: 10 * time.Millisecond})
	s.startPool("limits: {concurrency: 32}, adaptive: {metrics: 'http://"+rigtest.ModelAddress+model.MetricsPath+"'}",
		"jobs: priority: batch, weight: 7", "chat: priority: realtime")
	s.press("jobs", load.Plan{Callers: 48}, sized(100))
	chat := s.clientOf("chat")
	s.Await("a full server", func() bool { return server.Stats().Completed > 64 })
	require.Equal(t, 1.0, s.capacityShown(chat))

	server.SetSlots(16)
	start := time.Now()
	s.Await("a queue", func() bool { return server.Stats().Waiting >= 8 })
	s.Await("the queue to move from the server to weir", func() bool {
		return s.capacityShown(chat) < 1 && server.Stats().Waiting == 0
	})
	factor := s.capacityShown(chat)
	t.Logf("the factor was %.2f after %v", factor, time.Since(start))
	assert.InDelta(t, 0.45, factor, 0.2, "a little under half, and less while the queue drains")

	server.SetSlots(32)
	s.Await("the pool to grow", func() bool { return server.Stats().Running > 16 })
	t.Logf("it was growing after %v", time.Since(start))
}
