package main

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/controlplane/api/weirv1"
)

func statusCommand(e *env) *cobra.Command {
	return e.stateFlag(e.jsonFlag(&cobra.Command{
		Use:   "status [TENANT]",
		Short: "Show each tenant's use against its limits, with holds, drops and alerts",
		Long: `Show each tenant's use against its limits, with holds, drops and alerts.

For one tenant, it also shows each limit, pool and key.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			var request weirv1.StatusRequest
			if len(args) > 0 {
				request.Tenant = args[0]
			}
			return e.callAdmin(command.Context(), func(ctx context.Context, admin weirv1.AdminClient) error {
				response, err := admin.Status(ctx, &request)
				if err != nil {
					return err
				}
				return e.print(newStatusReport(response, request.GetTenant() != ""))
			})
		},
	}))
}

func (r *statusReport) write(p *page) {
	var rows [][]string
	var alerts []string
	for i := range r.Tenants {
		tenant := &r.Tenants[i]
		rows = append(rows, tenant.summary())
		for _, alert := range tenant.Alerts {
			alerts = append(alerts, fmt.Sprintf("alert: %s: %s: %s", tenant.Name, alert.Signal, alert.Detail))
		}
	}
	p.table([]string{"TENANT", "REQUESTS", "TOKENS", "IN FLIGHT", "ADMITTED", "REFUSED", "DROPPED", "HOLD", "OWNER"}, rows)
	if r.detailed {
		for i := range r.Tenants {
			r.Tenants[i].writeDetail(p)
		}
	}
	p.lines(r.planeLines()...)
	p.table([]string{"PLANE", "IN HARDWARE", "TENANTS", "WHY NOT"}, r.offloadRows())
	p.lines(alerts...)
	if r.ReloadError != "" {
		p.lines(strings.Split("The policy file was rejected, so an earlier one is in force:\n"+r.ReloadError, "\n")...)
	}
}

func (r *statusReport) planeLines() (lines []string) {
	for _, plane := range r.Planes {
		if plane.Error != "" && len(plane.Attachments) == 0 {
			lines = append(lines, fmt.Sprintf("%s cannot be read: %s", plane.Name, plane.Error))
			continue
		}
		if plane.Error != "" {
			lines = append(lines, fmt.Sprintf("%s is out of date: %s", plane.Name, plane.Error))
		}
		for _, a := range plane.Attachments {
			if a.Mode == "" {
				lines = append(lines, fmt.Sprintf("%s is not attached to %s: %s", plane.Name, a.Interface, a.Problem))
			} else {
				lines = append(lines, fmt.Sprintf("%s is attached to %s in %s mode.", plane.Name, a.Interface, a.Mode))
			}
		}
		lines = append(lines, fmt.Sprintf("%s has %s, and has dropped %s from unknown sources.", plane.Name,
			counted(int(plane.Bindings), "bound connection"), counted(int(dropped(plane.Unknown)), "packet")))
	}
	return lines
}

// offloadRows has a row for each outcome, since a large policy's tenants share a few.
func (r *statusReport) offloadRows() (rows [][]string) {
	const mostNamed = 3
	var outcomes []offload
	tenants := map[offload][]string{}
	for i := range r.Tenants {
		for _, outcome := range r.Tenants[i].Offloads {
			if tenants[outcome] == nil {
				outcomes = append(outcomes, outcome)
			}
			tenants[outcome] = append(tenants[outcome], r.Tenants[i].Name)
		}
	}
	for _, outcome := range outcomes {
		names := tenants[outcome]
		who := strings.Join(names[:min(len(names), mostNamed)], ", ")
		if len(names) > mostNamed {
			who += fmt.Sprintf(" and %d more", len(names)-mostNamed)
		}
		rows = append(rows, []string{outcome.Plane, yesOrNo(outcome.InHardware), who, outcome.Reason})
	}
	return rows
}

func (t *tenantStatus) summary() []string {
	var admitted, refused uint64
	var inFlight int64
	for _, pool := range t.Pools {
		admitted, inFlight = admitted+pool.Admitted, inFlight+pool.InFlight
		for _, count := range pool.Refused {
			refused += count
		}
	}
	flying, hold := number(inFlight), ""
	if limit := t.limit("concurrency"); limit != nil {
		flying += " of " + limit.Limit
	}
	if t.HoldMs > 0 {
		hold = fmt.Sprintf("%s (%s)", duration(t.HoldMs), t.HoldCause)
	}
	return []string{
		tenantCell(t.Name, t.Enforce), t.limit("requests").use(), t.limit("tokens").use(), flying,
		number(admitted), number(refused), number(dropped(t.Packets)), hold, t.Owner,
	}
}

func (t *tenantStatus) limit(resource string) *limitStatus {
	for i := range t.Limits {
		if t.Limits[i].Resource == resource {
			return &t.Limits[i]
		}
	}
	return nil
}

// use is how much of the limit is spent at this moment, as "40% of 600/m".
func (l *limitStatus) use() string {
	if l == nil {
		return ""
	}
	if l.Capacity == 0 {
		return l.Limit
	}
	return fmt.Sprintf("%.0f%% of %s", 100*float64(l.Capacity-l.Remaining)/float64(l.Capacity), l.Limit)
}

func (t *tenantStatus) writeDetail(p *page) {
	var limits, pools, packets, keys [][]string
	for _, l := range t.Limits {
		limits = append(limits, []string{l.Resource, l.Limit, number(l.Remaining), duration(l.ResetMs)})
	}
	for _, pool := range t.Pools {
		var refused []string
		for _, resource := range slices.Sorted(maps.Keys(pool.Refused)) {
			refused = append(refused, fmt.Sprintf("%d for %s", pool.Refused[resource], resource))
		}
		used, judged := pool.Settled, pool.Estimated
		pools = append(pools, []string{
			pool.Pool, number(pool.Admitted), strings.Join(refused, ", "),
			number(used.Input + used.CacheWrite), number(used.CacheRead), number(used.Output),
			number(judged.Input + judged.CacheWrite + judged.CacheRead + judged.Output),
		})
	}
	for _, count := range t.Packets {
		packets = append(packets, []string{count.Plane, count.Verdict, count.Reason, number(count.Packets), number(count.Bytes)})
	}
	for _, key := range t.Keys {
		keys = append(keys, []string{key.Name, moment(key.LastUsed), moment(key.Expires)})
	}
	p.table([]string{"RESOURCE", "LIMIT", "REMAINING", "FULL IN"}, limits)
	p.table([]string{"POOL", "ADMITTED", "REFUSED", "INPUT", "CACHED", "OUTPUT", "ESTIMATED"}, pools)
	p.table([]string{"PLANE", "VERDICT", "REASON", "PACKETS", "BYTES"}, packets)
	p.table([]string{"KEY", "LAST USED", "EXPIRES"}, keys)
}

func dropped(counts []packetCount) (sum uint64) {
	for _, count := range counts {
		if count.Reason != "" {
			sum += count.Packets
		}
	}
	return sum
}

func duration(ms int64) string {
	if ms == 0 {
		return ""
	}
	return (time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond).String()
}

func moment(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Format(time.RFC3339)
}
