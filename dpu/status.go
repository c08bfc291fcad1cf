package dpu

import (
	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/dpuv1"
)

func encodeStatus(status *dataplane.Status) *dpuv1.StatusResponse {
	m := &dpuv1.StatusResponse{
		Unknown:   encodeCounts(&status.Unknown),
		Malformed: &dpuv1.Count{Packets: status.Malformed.Packets, Bytes: status.Malformed.Bytes},
		Bindings:  int64(status.Bindings),
	}
	for _, a := range status.Attachments {
		m.Attachments = append(m.Attachments, &dpuv1.Attachment{Interface: a.Interface, Mode: a.Mode, Problem: a.Problem})
	}
	for tenant, counts := range status.Tenants {
		m.Tenants = append(m.Tenants, &dpuv1.Traffic{Tenant: tenant, Counts: encodeCounts(&counts)})
	}
	// Most tenants of a large policy have the same reason, which is sent once.
	byOutcome := map[dataplane.Offload][]string{}
	for tenant, offload := range status.Offloads {
		byOutcome[offload] = append(byOutcome[offload], tenant)
	}
	for offload, tenants := range byOutcome {
		m.Offloads = append(m.Offloads, &dpuv1.Offload{InHardware: offload.InHardware, Reason: offload.Reason, Tenants: tenants})
	}
	return m
}

func decodeStatus(m *dpuv1.StatusResponse) dataplane.Status {
	status := dataplane.Status{
		Tenants:   make(map[string]dataplane.Counts, len(m.Tenants)),
		Unknown:   decodeCounts(m.Unknown),
		Malformed: dataplane.Count{Packets: m.Malformed.GetPackets(), Bytes: m.Malformed.GetBytes()},
		Bindings:  int(m.Bindings),
		Offloads:  map[string]dataplane.Offload{},
	}
	for _, a := range m.Attachments {
		status.Attachments = append(status.Attachments, dataplane.Attachment{Interface: a.Interface, Mode: a.Mode, Problem: a.Problem})
	}
	for _, traffic := range m.Tenants {
		status.Tenants[traffic.Tenant] = decodeCounts(traffic.Counts)
	}
	for _, offload := range m.Offloads {
		for _, tenant := range offload.Tenants {
			status.Offloads[tenant] = dataplane.Offload{InHardware: offload.InHardware, Reason: offload.Reason}
		}
	}
	return status
}

func encodeCounts(counts *dataplane.Counts) (list []*dpuv1.Count) {
	for verdict, count := range counts {
		if count != (dataplane.Count{}) {
			list = append(list, &dpuv1.Count{DropReason: dataplane.Verdict(verdict).Reason(), Packets: count.Packets, Bytes: count.Bytes})
		}
	}
	return list
}

func decodeCounts(list []*dpuv1.Count) (counts dataplane.Counts) {
	for _, count := range list {
		for verdict := range counts {
			if dataplane.Verdict(verdict).Reason() == count.DropReason {
				counts[verdict] = dataplane.Count{Packets: count.Packets, Bytes: count.Bytes}
			}
		}
	}
	return counts
}
