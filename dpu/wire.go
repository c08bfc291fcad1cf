package dpu

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"time"

	"github.com/weir/weir/dataplane"
	"github.com/weir/weir/dpu/dpuv1"
)

func encodeSettings(state *dataplane.State) *dpuv1.Settings {
	m := &dpuv1.Settings{Proxies: encodePrefixes(state.Proxies), Unknown: encodeRates(state.Unknown), ObserveUnknown: state.ObserveUnknown}
	for _, port := range state.Ports {
		m.Ports = append(m.Ports, uint32(port))
	}
	return m
}

// decodeSettings returns a state with no tenants.
func decodeSettings(m *dpuv1.Settings) (state dataplane.State, err error) {
	for _, port := range m.GetPorts() {
		if port > math.MaxUint16 {
			return state, fmt.Errorf("%d is not a port", port)
		}
		state.Ports = append(state.Ports, uint16(port))
	}
	state.ObserveUnknown = m.GetObserveUnknown()
	if state.Proxies, err = decodePrefixes(m.GetProxies()); err != nil {
		return state, err
	}
	state.Unknown, err = decodeRates(m.GetUnknown())
	return state, err
}

func encodeTenant(t *dataplane.Tenant) *dpuv1.Tenant {
	return &dpuv1.Tenant{
		Name: t.Name, Sources: encodePrefixes(t.Sources), Rates: encodeRates(t.Rates), Observe: t.Observe, SourcesShared: t.SourcesShared,
	}
}

func decodeTenant(m *dpuv1.Tenant) (dataplane.Tenant, error) {
	sources, sourcesErr := decodePrefixes(m.GetSources())
	rates, ratesErr := decodeRates(m.GetRates())
	if err := errors.Join(sourcesErr, ratesErr); err != nil {
		return dataplane.Tenant{}, fmt.Errorf("tenant %q: %w", m.GetName(), err)
	}
	return dataplane.Tenant{Name: m.GetName(), Sources: sources, Rates: rates, Observe: m.GetObserve(), SourcesShared: m.GetSourcesShared()}, nil
}

func encodeRates(rates dataplane.Rates) *dpuv1.Rates {
	encode := func(r dataplane.Rate) *dpuv1.Rate {
		if r.Unlimited() {
			return nil
		}
		return &dpuv1.Rate{Amount: r.Amount, PeriodNs: int64(r.Period), Burst: r.Burst}
	}
	return &dpuv1.Rates{Connections: encode(rates.Connections), Requests: encode(rates.Requests), Bytes: encode(rates.Bytes)}
}

func decodeRates(m *dpuv1.Rates) (rates dataplane.Rates, err error) {
	decode := func(r *dpuv1.Rate) dataplane.Rate {
		if min(r.GetAmount(), r.GetPeriodNs(), r.GetBurst()) < 0 {
			err = errors.New("a rate is negative")
		}
		return dataplane.Rate{Amount: r.GetAmount(), Period: time.Duration(r.GetPeriodNs()), Burst: r.GetBurst()}
	}
	rates = dataplane.Rates{Connections: decode(m.GetConnections()), Requests: decode(m.GetRequests()), Bytes: decode(m.GetBytes())}
	return rates, err
}

func encodePrefixes(prefixes []netip.Prefix) (encoded [][]byte) {
	for _, prefix := range prefixes {
		encoded = append(encoded, encodeAddress(prefix))
	}
	return encoded
}

func decodePrefixes(encoded [][]byte) (prefixes []netip.Prefix, err error) {
	for _, data := range encoded {
		var prefix netip.Prefix
		if prefix.UnmarshalBinary(data) != nil || !prefix.IsValid() {
			return nil, fmt.Errorf("%.20x is not a network", data)
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}

func encodeAddress(address encoding.BinaryMarshaler) []byte {
	data, _ := address.MarshalBinary() // Those of netip never fail.
	return data
}

func encodeBinding(b dataplane.Binding) *dpuv1.Binding {
	return &dpuv1.Binding{
		Client: encodeAddress(b.Flow.Client), Server: encodeAddress(b.Flow.Server), Tenant: b.Tenant, Generation: b.Generation, Spared: b.Spared,
	}
}

func decodeBinding(m *dpuv1.Binding) (dataplane.Binding, error) {
	b := dataplane.Binding{Tenant: m.GetTenant(), Generation: m.GetGeneration(), Spared: m.GetSpared()}
	client, server := &b.Flow.Client, &b.Flow.Server
	if client.UnmarshalBinary(m.GetClient()) != nil || server.UnmarshalBinary(m.GetServer()) != nil || !client.IsValid() || !server.IsValid() {
		return b, fmt.Errorf("%.20x to %.20x is not a flow", m.GetClient(), m.GetServer())
	}
	return b, nil
}
