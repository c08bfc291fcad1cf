package policy

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
)

// Adaptive scales a pool's limits to the load on its servers.
type Adaptive struct {
	// Metrics are the servers' Prometheus pages. There may be none.
	Metrics []*url.URL
	// Floor is the least factor: above zero, and at most 1.
	Floor float64
}

const (
	defaultFloor = 0.1
	// maxMetricsPages bounds what is read at once, each second.
	maxMetricsPages = 256
)

var adaptiveSection = section[Adaptive]{
	{key: "metrics", read: (*reader).readMetricsPages},
	{key: "floor", read: func(r *reader, f field, a *Adaptive) { set(r, f, &a.Floor, parseFloor) }},
}

func (r *reader) readAdaptive(f field, p *poolDraft) {
	p.Adaptive = &Adaptive{Floor: defaultFloor}
	adaptiveSection.read(r, f, p.Adaptive)
	scales := func(l Limit) bool { return l.Algorithm == Bucket } // Concurrency has this Algorithm too.
	if !slices.ContainsFunc(p.Limits, scales) && len(r.problems) == 0 {
		r.failf(f, "scales the pool's concurrency and its bucket rates, and it has neither; add `limits: {concurrency: 64}`, with what the server runs at its best")
	}
}

func (r *reader) readMetricsPages(f field, a *Adaptive) {
	for _, page := range list(r, f, parseMetricsPage) {
		a.Metrics = append(a.Metrics, &page)
	}
	if len(a.Metrics) > maxMetricsPages {
		r.failf(f, "has more than %d pages; list a sample of the servers", maxMetricsPages)
	}
}

// parseMetricsPage returns a value, so that a repeat is seen. Its errors never repeat the text.
func parseMetricsPage(text string) (url.URL, error) {
	page, err := parseURL(text)
	if err != nil {
		return url.URL{}, errors.New("is not an http or https URL with no credential or query; write it like http://127.0.0.1:8000/metrics")
	}
	return *page, nil
}

func parseFloor(text string) (float64, error) {
	floor, err := parsePercent(text)
	if err != nil {
		return 0, fmt.Errorf("%s is not from 1%% to 100%%; write the least part of its limits that the pool keeps, like 10%%", show(text))
	}
	return floor.of(1), nil
}
