// Package model is a stand-in for an OpenAI-compatible model server, with a set speed and capacity.
//
// A prompt says how many tokens its request has (see Tokens.Prompt), and the server keeps its own
// count of what it served. It shares no code with the gateway, so that count is a real check.
package model

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

// Config is a server's speed and capacity. The zero value is unlimited in both.
type Config struct {
	Slots          int           // Requests served at once. The rest queue, in order of arrival.
	PerInputToken  time.Duration // Time to read each input token that is not cached.
	PerOutputToken time.Duration // Time to write each output token.
}

// Stats is a server's own count.
type Stats struct {
	Tokens           // Of completed requests, and of cancelled ones as far as they got.
	Completed        int64
	Cancelled        int64
	Running, Waiting int64
}

// Server is an http.Handler for chat, completions, embeddings, the list of models and metrics.
type Server struct {
	config Config

	mu    sync.Mutex
	stats Stats
	slots int
	queue []chan struct{} // Each is closed when its request gets a slot.
}

// New returns an idle server.
func New(config Config) *Server {
	return &Server{config: config, slots: config.Slots}
}

// Serve answers on listener, in the background, until stop is called.
func (s *Server) Serve(listener net.Listener) (stop func()) {
	server := &http.Server{Handler: s}
	go server.Serve(listener) //nolint:errcheck // A failed listener shows in its clients' errors.
	return func() { server.Close() }
}

// Stats returns the count so far. A request is in it before its client has the end of the answer.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Waiting = int64(len(s.queue))
	return stats
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet && r.URL.Path == ModelsPath {
		writeJSON(w, http.StatusOK, []byte(modelList))
		return
	}
	if r.Method == http.MethodGet && r.URL.Path == MetricsPath {
		s.writeMetrics(w)
		return
	}
	endpoint, known := endpoints[r.URL.Path]
	if !known || r.Method != http.MethodPost {
		writeError(w, http.StatusNotFound, fmt.Errorf("no endpoint %s %s", r.Method, r.URL.Path))
		return
	}
	j, err := readJob(r)
	if err != nil {
		writeError(w, http.StatusBadRequest, err)
		return
	}
	if r.URL.Path == EmbeddingsPath {
		j.Cached, j.Output, j.Stream = 0, 0, false
	}

	a := answer{w: w, endpoint: endpoint, job: j}
	if !s.acquire(r.Context()) {
		return
	}
	a.begin()
	served, completed := s.generate(r.Context(), &a)
	s.release(served, completed)
	if completed {
		a.end()
	}
}

var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func readJob(r *http.Request) (job, error) {
	buffer := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buffer)
	var body strings.Builder
	body.Grow(int(min(max(r.ContentLength, 0), 8<<20)))
	if _, err := io.CopyBuffer(&body, r.Body, buffer[:]); err != nil {
		return job{}, err
	}
	return parseJob(body.String())
}

// generate spends the time that the job takes, streaming as it goes, and returns how far it got.
func (s *Server) generate(ctx context.Context, a *answer) (served Tokens, completed bool) {
	served = Tokens{Input: a.Input, Cached: a.Cached}
	due := time.Now().Add(time.Duration(a.Input-a.Cached) * s.config.PerInputToken)
	if !a.Stream {
		if sleepUntil(ctx, due.Add(time.Duration(a.Output)*s.config.PerOutputToken)) {
			return a.Tokens, true
		}
		if s.config.PerOutputToken > 0 {
			served.Output = min(max(int64(time.Since(due)/s.config.PerOutputToken), 0), a.Output)
		}
		return served, false
	}

	for served.Output < a.Output {
		if due = due.Add(s.config.PerOutputToken); time.Until(due) > 0 {
			a.flush()
		}
		if !sleepUntil(ctx, due) {
			return served, false
		}
		served.Output++
		a.token(served)
	}
	return served, true
}

func sleepUntil(ctx context.Context, due time.Time) bool {
	if wait := time.Until(due); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
