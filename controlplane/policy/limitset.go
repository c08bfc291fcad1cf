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
	chain *limitChain // nil for none
	// line is where the limit is written, or zero. It tells `unlimited` from silence.
	line int
}

// withoutLines returns what equal sets have in common.
func (s limitSet) withoutLines() limitSet {
	for i := range s {
		s[i].line = 0
	}
	return s
}

// limitChain is a list of limits. Equal lists are one pointer, which lets a limitSet be a map's key.
type limitChain struct {
	before *limitChain
	last   Limit
}

func (r *reader) extend(before *limitChain, last Limit) *limitChain {
	chain, known := r.chains[limitChain{before, last}]
	if !known {
		chain = &limitChain{before, last}
		r.chains[*chain] = chain
	}
	return chain
}

func (c *limitChain) appendTo(limits Limits) Limits {
	if c == nil {
		return limits
	}
	return append(c.before.appendTo(limits), c.last)
}

var (
	// gatewayLimits are those that a pool, a model or a customer may have.
	gatewayLimits = slices.Concat(
		limitSettings((*reader).readRates, Requests, Tokens, InputTokens, OutputTokens, CachedTokens),
		limitSettings((*reader).readCount, Concurrency),
		section[limitSet]{{key: Cost.String(), read: (*reader).readCost}},
	)
	tenantLimits = slices.Concat(gatewayLimits, limitSettings((*reader).readKernelRate, Bytes, Connections, Refusals))
)

func limitSettings(read func(*reader, field, Resource) *limitChain, resources ...Resource) section[limitSet] {
	var settings section[limitSet]
	for _, resource := range resources {
		settings = append(settings, setting[limitSet]{key: resource.String(), read: func(r *reader, f field, limits *limitSet) {
			limits[resource].chain, limits[resource].line = read(r, f, resource), f.line
		}})
	}
	return settings
}

// readRates returns nil for `unlimited`.
func (r *reader) readRates(f field, resource Resource) (chain *limitChain) {
	r.refuseEmptyList(f)
	for item := range r.items(f) {
		before := len(r.problems)
		limit := r.readLimit(item, resource)
		switch {
		case len(r.problems) > before:
		case limit.Resource == 0 && f.isSeveral():
			r.failf(item, "unlimited means nothing beside other limits; remove it, or them")
		case chain != nil && slices.ContainsFunc(chain.appendTo(nil), limit.sameMeter):
			r.failf(item, "%s has the period and algorithm of an earlier limit; keep the tighter, or give one another period", limit)
		case limit.Resource != 0:
			chain = r.extend(chain, limit)
		}
	}
	return chain
}

func (l Limit) sameMeter(other Limit) bool {
	return l.Resource == other.Resource && l.Algorithm == other.Algorithm && l.Period == other.Period
}

func (r *reader) readKernelRate(f field, resource Resource) *limitChain {
	if f.isSeveral() {
		r.failf(f, "is a list, and the kernel takes one rate; keep one, like {rate: 600/m, burst: 50}")
		return nil
	}
	chain := r.readRates(f, resource)
	if chain != nil && chain.last.Algorithm != Bucket {
		r.failf(f, "is a %s window, and the kernel has only buckets; remove `algorithm`", chain.last.Algorithm)
	}
	return chain
}

func (r *reader) readCount(f field, resource Resource) *limitChain {
	if f.isList() && len(f.node.Content) == 1 {
		f = newField(f.key, f.line, f.node.Content[0])
	}
	if limit := r.readRate(f, resource); limit.Resource != 0 {
		return r.extend(nil, limit)
	}
	return nil
}

// readLimit returns the zero Limit for `unlimited`.
func (r *reader) readLimit(f field, resource Resource) Limit {
	if !f.isMapping() {
		return r.readRate(f, resource)
	}
	limit := Limit{Resource: resource}
	limitSection.read(r, f, &limit)
	return limit
}

var limitSection = section[Limit]{
	{key: "rate", example: "600/m", read: func(r *reader, f field, l *Limit) { *l = r.readRate(f, l.Resource) }},
	{key: "algorithm", read: (*reader).readAlgorithm},
	{key: "burst", read: (*reader).readBurst},
}

var parseAlgorithm = oneOf(Bucket, Sliding, Fixed)

func (r *reader) readAlgorithm(f field, l *Limit) {
	if l.IsBudget() {
		r.failf(f, "a day or a month follows the calendar; remove the algorithm")
		return
	}
	set(r, f, &l.Algorithm, parseAlgorithm)
	// The burst differs only where a fraction was moved to a longer period, which would be another window.
	if l.Algorithm != Bucket && l.Burst != l.Amount && l.Resource != Refusals {
		r.failf(f, "a window counts whole numbers, and this rate is a fraction; write it for a longer period, like %s", Limit{Amount: l.Amount, Period: l.Period, Burst: l.Amount})
	}
}

func (r *reader) readBurst(f field, l *Limit) {
	switch {
	case l.IsBudget():
		r.failf(f, "a day or a month allows its whole amount at once; remove the burst, and list a rate beside it, as in [600/m, 100k/d]")
	case l.Algorithm != Bucket:
		r.failf(f, "a %s window allows its whole amount at once; remove the burst, or the algorithm", l.Algorithm)
	case l.Amount > 0:
		set(r, f, &l.Burst, positive(unitsOf(l.Resource).parseWhole))
	case len(r.problems) == 0:
		r.failf(f, "means nothing beside a rate that is zero or unlimited; remove it")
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

// fillRefusals follows the fastest of the tenant's request rates, at which a well-behaved client may still ask.
func (r *reader) fillRefusals(s *limitSet) {
	if s[Refusals].line > 0 {
		return
	}
	refusals := Limit{Resource: Refusals, Amount: minRefusalsPerSecond, Period: time.Second}
	for requests := s[Requests].chain; requests != nil; requests = requests.before {
		if !requests.last.IsBudget() && requests.last.PerSecond() > refusals.PerSecond() {
			refusals.Amount, refusals.Period = requests.last.Amount, requests.last.Period
		}
	}
	refusals.Burst = refusalBurst(refusals)
	s[Refusals].chain = r.extend(nil, refusals)
}

// refusalBurst is what a rate yields in refusalBurstTime, rounded up.
func refusalBurst(l Limit) int64 {
	return min(ceilDiv(l.Amount*int64(refusalBurstTime/time.Second), int64(l.Period/time.Second)), MaxAmount)
}

func (s *limitSet) list() Limits {
	var limits Limits
	for _, entry := range s {
		limits = entry.chain.appendTo(limits)
	}
	return slices.Clip(slices.Clone(limits))
}

// share returns the same slice for equal sets.
func (r *reader) share(s *limitSet) Limits {
	key := s.withoutLines()
	limits, known := r.limits[key]
	if !known {
		limits = s.list()
		r.limits[key] = limits
	}
	return limits
}
