package model

import (
	"context"
	"fmt"
	"net/http"
	"slices"
)

const metricsPage = `# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{engine="0",model_name="` + Name + `"} %d.0
# TYPE vllm:num_requests_waiting gauge
vllm:num_requests_waiting{engine="0",model_name="` + Name + `"} %d.0
`

// writeMetrics shows the slots and the queue, as vLLM does.
func (s *Server) writeMetrics(w http.ResponseWriter) {
	stats := s.Stats()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	fmt.Fprintf(w, metricsPage, stats.Running, stats.Waiting)
}

// SetSlots changes Config.Slots. Requests that are running keep theirs.
func (s *Server) SetSlots(slots int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots = slots
	s.fillSlotsLocked()
}

func (s *Server) hasSlotLocked() bool { return s.slots == 0 || s.stats.Running < int64(s.slots) }

func (s *Server) fillSlotsLocked() {
	for len(s.queue) > 0 && s.hasSlotLocked() {
		close(s.queue[0])
		s.queue = s.queue[1:]
		s.stats.Running++
	}
}

// acquire waits for a slot, and reports false if the client left first.
func (s *Server) acquire(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasSlotLocked() {
		s.stats.Running++
		return true
	}
	turn := make(chan struct{})
	s.queue = append(s.queue, turn)
	s.mu.Unlock()
	select {
	case <-turn:
	case <-ctx.Done():
	}
	s.mu.Lock()
	place := slices.Index(s.queue, turn)
	if place >= 0 {
		s.queue = slices.Delete(s.queue, place, place+1)
		s.stats.Cancelled++
	}
	return place < 0
}

func (s *Server) release(served Tokens, completed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Running--
	s.stats.Input += served.Input
	s.stats.Cached += served.Cached
	s.stats.Output += served.Output
	if completed {
		s.stats.Completed++
	} else {
		s.stats.Cancelled++
	}
	s.fillSlotsLocked()
}
