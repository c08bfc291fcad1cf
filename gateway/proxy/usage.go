package proxy

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/weir/weir/controlplane/ledger"
	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/controlplane/quota"
	"github.com/weir/weir/gateway/llm"
	"github.com/weir/weir/gateway/proxy/http1"
)

const usagePath = "/weir/usage"

// usageEndpoint is answered by the proxy itself. It is not admitted, so that a tenant whose budget
// is spent can still see why.
var usageEndpoint = &llm.Endpoint{Dialect: llm.OpenAI}

// usageReport is the answer to GET /weir/usage.
type usageReport struct {
	Tenant   string      `json:"tenant"`
	Customer *string     `json:"customer,omitempty"`
	Timezone string      `json:"timezone"`
	Limits   []limitLeft `json:"limits"`
	Today    spending    `json:"today"`
	Month    spending    `json:"month"`
}

// limitLeft has amounts that are exact decimals for cost.
type limitLeft struct {
	Resource  string      `json:"resource"`
	Limit     string      `json:"limit"`
	Model     string      `json:"model,omitempty"`
	Soft      bool        `json:"soft,omitempty"`
	Amount    json.Number `json:"amount"`
	Remaining json.Number `json:"remaining"`
	ResetMs   int64       `json:"reset_ms"`
}

// spending is all usage since the start of a day. Estimated is the part that no server reported.
type spending struct {
	From string `json:"from"`
	totals
	Estimated totals `json:"estimated"`
}

type totals struct {
	Requests   int64        `json:"requests"`
	Input      quota.Tokens `json:"input"`
	CacheRead  quota.Tokens `json:"cache_read"`
	CacheWrite quota.Tokens `json:"cache_write"`
	Output     quota.Tokens `json:"output"`
	Cost       json.Number  `json:"cost"`
}

func (x *exchange) showUsage() {
	customer, problem := x.queriedCustomer()
	if problem != nil {
		x.reject(problem)
		return
	}
	var report *usageReport
	wait, err := x.server.readers.of(x.tenant).run(x.ctx, func() (err error) {
		report, err = x.reportUsage(customer)
		return err
	})
	switch {
	case x.ctx.Err() != nil:
	case err != nil:
		x.server.failures.Do(func() { x.server.logger.Warn("the ledger cannot be read", "tenant", x.tenant, "error", err) })
		x.reject(unreadableLedger)
	case wait > 0:
		x.header = llm.AppendRetryHeaders(x.header[:0], quota.Refusal{RetryAfter: wait})
		x.answer(tooManyQueries.Status, x.dialect.AppendError(nil, *tooManyQueries))
	default:
		body, _ := json.Marshal(report) // Each of its numbers is well formed.
		x.header = http1.AppendField(x.header[:0], "Cache-Control", "no-store")
		x.answer(http.StatusOK, append(body, '\n'))
	}
}

func (x *exchange) reportUsage(customer *string) (*usageReport, error) {
	gate := x.server.gate
	today := gate.Today()
	rows, err := x.server.ledger.Usage(x.ctx, ledger.Query{
		From: today.Month(), To: today, Tenant: new(x.tenant), Customer: customer, GroupBy: []ledger.Dimension{ledger.Day},
	})
	if err != nil {
		return nil, err
	}
	report := &usageReport{Tenant: x.tenant, Customer: customer, Timezone: gate.Policy().Timezone.String(), Limits: []limitLeft{}}
	standings, err := gate.Limits(x.caller, customer)
	if err != nil {
		return nil, err
	}
	for _, standing := range standings {
		report.Limits = append(report.Limits, newLimitLeft(standing))
	}
	if report.Today, err = spendingFrom(today, rows); err != nil {
		return nil, err
	}
	report.Month, err = spendingFrom(today.Month(), rows)
	return report, err
}

func newLimitLeft(s quota.Standing) limitLeft {
	number := func(n int64) json.Number {
		if s.Limit.Resource == policy.Cost {
			return json.Number(policy.Money(n).String())
		}
		return json.Number(strconv.FormatInt(n, 10))
	}
	return limitLeft{
		Resource: s.Limit.Resource.String(), Limit: s.Limit.String(), Model: s.Model, Soft: s.Limit.Soft,
		Amount: number(s.Limit.Amount), Remaining: number(max(s.Remaining, 0)), ResetMs: s.Reset.Milliseconds(),
	}
}

func spendingFrom(from quota.Day, rows []ledger.Row) (spending, error) {
	var all, estimated ledger.Totals
	for _, row := range rows {
		if row.Day < from {
			continue
		}
		if !all.Add(row.Totals) {
			return spending{}, ledger.ErrOverflow
		}
		if row.Estimated {
			estimated.Add(row.Totals) // It is no larger than all.
		}
	}
	return spending{From: from.String(), totals: newTotals(all), Estimated: newTotals(estimated)}, nil
}

func newTotals(t ledger.Totals) totals {
	return totals{t.Requests, t.Usage.Input, t.Usage.CacheRead, t.Usage.CacheWrite, t.Usage.Output, json.Number(t.Cost.String())}
}
