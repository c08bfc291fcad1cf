package metrics

import (
	"cmp"
	"slices"

	dto "github.com/prometheus/client_model/go"
)

// page builds one scrape's families directly. A Registry would hash, check and sort each series,
// which takes seconds for a large policy; these are unique by construction.
type page struct {
	families []*family
	labels   map[[2]string]*dto.LabelPair
}

type family struct {
	dto.MetricFamily
}

func newPage() *page { return &page{labels: map[[2]string]*dto.LabelPair{}} }

func (p *page) counter(name, help string) *family {
	return p.family(name, help, dto.MetricType_COUNTER)
}

func (p *page) gauge(name, help string) *family { return p.family(name, help, dto.MetricType_GAUGE) }

func (p *page) family(name, help string, kind dto.MetricType) *family {
	f := &family{dto.MetricFamily{Name: &name, Help: &help, Type: &kind}}
	p.families = append(p.families, f)
	return f
}

// label returns a pair that all the page's series share.
func (p *page) label(name, value string) *dto.LabelPair {
	pair, ok := p.labels[[2]string{name, value}]
	if !ok {
		pair = &dto.LabelPair{Name: new(name), Value: new(value)}
		p.labels[[2]string{name, value}] = pair
	}
	return pair
}

// tenantLabel stays out of the page's table, which would grow with the policy.
func tenantLabel(name string) *dto.LabelPair {
	return &dto.LabelPair{Name: new("tenant"), Value: &name}
}

// sorted leaves out the families with no series, which the encoder refuses.
func (p *page) sorted() (families []*dto.MetricFamily) {
	for _, f := range p.families {
		if len(f.Metric) > 0 {
			families = append(families, &f.MetricFamily)
		}
	}
	slices.SortFunc(families, func(a, b *dto.MetricFamily) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return families
}

// add appends a series. Its labels are in order of name.
func (f *family) add(value float64, labels ...*dto.LabelPair) {
	series := &dto.Metric{Label: labels}
	if f.GetType() == dto.MetricType_COUNTER {
		series.Counter = &dto.Counter{Value: &value}
	} else {
		series.Gauge = &dto.Gauge{Value: &value}
	}
	f.Metric = append(f.Metric, series)
}

// addAny appends a series only if it has counted something.
func (f *family) addAny(value float64, labels ...*dto.LabelPair) {
	if value != 0 {
		f.add(value, slices.Clone(labels)...) // The copy keeps labels off the heap when nothing is added.
	}
}
