package policy

import (
	"slices"
	"strings"
	"time"
)

// A tenant may be refused this often before it is held, or as often as it may ask if that is more.
const (
	minRefusalsPerSecond = 50
	refusalBurstTime     = 10 * time.Second
)

// limitSet holds limits by resource while defaults and overrides are merged.
type limitSet [Resources]struct {
	limit Limit // zero for none
	// written tells `unlimited` from silence.
	written bool
}

var limitsSection = slices.Concat(limitSettings(allResources()...), section[limitSet]{
	{key: "cost"},
})

func allResources() []Resource {
	var all []Resource
	for resource := Requests; resource < Resources; resource++ {
		all = append(all, resource)
	}
	return all
}

func limitSettings(resources ...Resource) section[limitSet] {
	var settings section[limitSet]
	for _, resource := range resources {
		settings = append(settings, setting[limitSet]{key: resource.String(), read: func(r *reader, f field, limits *limitSet) {
			limits[resource].limit, limits[resource].written = r.readLimit(f, resource), true
		}})
	}
	return settings
}

// readLimit returns the zero Limit for `unlimited`.
func (r *reader) readLimit(f field, resource Resource) Limit {
	if f.isList() && len(f.node.Content) > 1 {
		r.failf(f, "a list of several limits %s; keep one", unsupported)
		return Limit{}
	}
	if f.isList() && len(f.node.Content) == 1 {
		f = newField(f.key, f.line, f.node.Content[0])
	}
	if !f.isMapping() || resource == Concurrency {
		return r.readRate(f, resource)
	}
	limit := Limit{Resource: resource}
	limitSection.read(r, f, &limit)
	return limit
}

var limitSection = section[Limit]{
	{key: "rate", example: "600/m", read: func(r *reader, f field, l *Limit) { *l = r.readRate(f, l.Resource) }},
	{key: "burst", read: (*reader).readBurst},
	{key: "algorithm"},
}

func (r *reader) readBurst(f field, l *Limit) {
	if l.Amount == 0 && len(r.problems) == 0 {
		r.failf(f, "means nothing beside a rate that is zero or unlimited; remove it")
	} else if l.Amount > 0 {
		set(r, f, &l.Burst, positive(unitsOf(l.Resource).parseWhole))
	}
}

type writtenRate struct {
	resource Resource
	text     string
}

func (r *reader) readRate(f field, resource Resource) Limit {
	limit, _ := scalar(r, f, func(text string) (Limit, error) {
		written := writtenRate{resource, text}
		if limit, known := r.rates[written]; known || strings.EqualFold(text, "unlimited") {
			return limit, nil
		}
		limit, err := parseLimit(resource, text)
		if err == nil {
			r.rates[written] = limit
		}
		return limit, err
	})
	return limit
}

func (s *limitSet) fillRefusals() {
	if s[Refusals].written {
		return
	}
	refusals := Limit{Amount: minRefusalsPerSecond, Period: time.Second}
	if requests := s[Requests].limit; requests.Amount > minRefusalsPerSecond*int64(requests.Period/time.Second) {
		refusals = requests
	}
	refusals.Resource, refusals.Burst = Refusals, refusalBurst(refusals)
	s[Refusals].limit = refusals
}

// refusalBurst is what a rate yields in refusalBurstTime, rounded up.
func refusalBurst(l Limit) int64 {
	return min(ceilDiv(l.Amount*int64(refusalBurstTime/time.Second), int64(l.Period/time.Second)), MaxAmount)
}

func (s *limitSet) list() Limits {
	var limits Limits
	for _, entry := range s {
		if entry.limit.Resource != 0 {
			limits = append(limits, entry.limit)
		}
	}
	return slices.Clip(slices.Clone(limits))
}

// share returns the same slice for equal sets.
func (r *reader) share(s *limitSet) Limits {
	limits, known := r.limits[*s]
	if !known {
		limits = s.list()
		r.limits[*s] = limits
	}
	return limits
}
