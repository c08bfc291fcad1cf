package proxy

import (
	"net/url"
	"strings"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/gateway/llm"
	"github.com/weir/weir/gateway/meter"
)

// queriedCustomer returns whose usage a request asks for, by its query or its header: nil for the
// whole tenant's. The two must agree, so that a tenant that sets the header for its customers
// shows each only its own.
func (x *exchange) queriedCustomer() (*string, *llm.Problem) {
	_, text, _ := strings.Cut(string(x.request.target), "?")
	query, err := url.ParseQuery(text)
	ids := query["customer"]
	delete(query, "customer")
	header := meter.CustomerHeader(x.caller)
	inHeader := x.request.fields.Count(header) > 0
	switch {
	case err != nil, len(query) > 0:
		return nil, unknownParameter
	case len(ids) > 0 && header == "":
		return nil, noCustomers
	case len(ids) > 1, len(ids) == 1 && inHeader && ids[0] != x.stated.Customer:
		return nil, meter.RepeatedCustomer
	case inHeader:
		return new(x.stated.Customer), nil
	case len(ids) == 0:
		return nil, nil
	case !policy.ValidCustomerID(ids[0]):
		return nil, meter.MalformedCustomer
	}
	return &ids[0], nil
}
