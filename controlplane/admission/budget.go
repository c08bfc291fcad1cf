package admission

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/weir/weir/controlplane/quota"
)

// SignalBudget is the alert for a budget that is 80% spent.
const SignalBudget = "budget"

// logWarnings logs each budget once, as it passes 80%.
func (g *Gate) logWarnings() {
	d := g.directory.Load()
	for _, w := range g.engine.Warnings() {
		t := d.tenantOrFormer(w.Tenant)
		if w.OfCustomer {
			t.customerWarning = &w
		}
		g.log("alert raised", t, slog.String("pool", w.Pool), slog.String("signal", SignalBudget), slog.String("detail", describe(&w)))
	}
}

// appendBudgetAlerts appends one alert for all the warnings, as a metric has one series for them.
func appendBudgetAlerts(alerts []Alert, who, pool string, warnings []quota.Warning) []Alert {
	if len(warnings) == 0 {
		return alerts
	}
	details := make([]string, len(warnings))
	for i := range warnings {
		details[i] = describe(&warnings[i])
	}
	return append(alerts, Alert{SignalBudget, pool, who + ": " + strings.Join(details, "; ")})
}

// warnings has the tenant's own, and that of the latest customer.
func (t *tenant) warnings(now quota.Instant) []quota.Warning {
	warnings := t.quota.AppendWarnings(now, nil)
	if w := t.customerWarning; w != nil && now < w.Until {
		warnings = append(warnings, *w)
	}
	return warnings
}

func describe(w *quota.Warning) string {
	text := fmt.Sprintf("%.0f%% of %s %s is spent", 100*float64(w.Spent)/float64(w.Limit.Amount), w.Limit.Resource, w.Limit)
	if w.Model != "" {
		text += " on " + w.Model
	}
	if w.OfCustomer {
		text += fmt.Sprintf(" by customer %q", w.Customer)
	}
	return text
}
