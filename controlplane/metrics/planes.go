package metrics

import (
	dto "github.com/prometheus/client_model/go"

	"github.com/weir/weir/controlplane/reconcile"
	"github.com/weir/weir/dataplane"
)

func writePlanes(page *page, planes []reconcile.PlaneStatus) {
	up := page.gauge("weir_kernel_up", "1 if the data plane could be read, and is on the desired state.")
	attached := page.gauge("weir_kernel_attached", "1 if the data plane sees the interface's packets.")
	bindings := page.gauge("weir_kernel_bindings", "Connections bound to a tenant.")
	malformed := page.counter("weir_kernel_malformed_packets_total", "Packets that could not be parsed, and so passed.")
	offloads := page.gauge("weir_kernel_offloaded_tenants", "Tenants by whether their rules are in hardware. `weir status` says why not.")
	verdicts := verdicts{
		page:    page,
		packets: page.counter("weir_kernel_packets_total", "Packets to a protected port. Those from no tenant have an empty tenant."),
		bytes:   page.counter("weir_kernel_bytes_total", "The bytes of weir_kernel_packets_total."),
	}
	for _, status := range planes {
		plane := page.label("plane", status.Name)
		up.add(oneIf(status.Err == nil), plane)
		bindings.add(float64(status.Bindings), plane)
		malformed.addAny(float64(status.Malformed.Packets), plane)
		for _, a := range status.Attachments {
			attached.add(oneIf(a.Mode != ""), page.label("interface", a.Interface), page.label("mode", a.Mode), plane)
		}
		writeOffloads(page, offloads, plane, status.Offloads)
		verdicts.write(plane, tenantLabel(""), &status.Unknown)
		for name, counts := range status.Tenants {
			verdicts.write(plane, tenantLabel(name), &counts)
		}
	}
}

// writeOffloads only counts, since an idle tenant must add no series.
func writeOffloads(page *page, tenants *family, plane *dto.LabelPair, offloads map[string]dataplane.Offload) {
	if len(offloads) == 0 {
		return
	}
	var inHardware float64
	for _, offload := range offloads {
		inHardware += oneIf(offload.InHardware)
	}
	tenants.add(inHardware, page.label("in_hardware", "true"), plane)
	tenants.add(float64(len(offloads))-inHardware, page.label("in_hardware", "false"), plane)
}

// verdicts writes what became of tenants' packets.
type verdicts struct {
	page           *page
	packets, bytes *family
}

func (v *verdicts) write(plane, tenant *dto.LabelPair, counts *dataplane.Counts) {
	for i, count := range counts {
		if count.Packets == 0 {
			continue
		}
		verdict, word := dataplane.Verdict(i), "drop"
		if verdict == dataplane.Pass {
			word = "pass"
		}
		labels := []*dto.LabelPair{plane, v.page.label("reason", verdict.Reason()), tenant, v.page.label("verdict", word)}
		v.packets.add(float64(count.Packets), labels...)
		v.bytes.add(float64(count.Bytes), labels...)
	}
}
