package rig

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics is one scrape.
type Metrics map[string]*dto.MetricFamily

// Scrape reads weir's metrics, with Prometheus's own parser.
func (w *Weir) Scrape(ctx context.Context) (Metrics, error) {
	page, err := w.get(ctx, "/metrics")
	if err != nil {
		return nil, fmt.Errorf("scrape weir: %w", err)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(bytes.NewReader(page))
}

// Sum adds up the series of a counter or a gauge that have all the labels, each written name=value.
func (m Metrics) Sum(name string, labels ...string) (sum int64) {
	for _, series := range m[name].GetMetric() {
		matched := 0
		for _, label := range series.GetLabel() {
			if slices.Contains(labels, label.GetName()+"="+label.GetValue()) {
				matched++
			}
		}
		if matched == len(labels) {
			sum += int64(series.GetCounter().GetValue() + series.GetGauge().GetValue())
		}
	}
	return sum
}

// Dropped is the number of a tenant's packets that the kernel dropped.
func (m Metrics) Dropped(tenant string) int64 {
	return m.Sum("weir_kernel_packets_total", "tenant="+tenant, "verdict=drop")
}

// Passed is the number of a tenant's packets that the kernel passed.
func (m Metrics) Passed(tenant string) int64 {
	return m.Sum("weir_kernel_packets_total", "tenant="+tenant, "verdict=pass")
}
