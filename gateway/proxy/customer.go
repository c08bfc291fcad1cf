package proxy

import (
	"net/url"
	"strings"

	"github.com/weir/weir/controlplane/policy"
	"github.com/weir/weir/gateway/llm"
	"github.com/weir/weir/gateway/proxy/http1"
)

// customerHeader returns the name of the tenant's header for its customers, or "" if it has none.
func (x *exchange) customerHeader() string {
	if customers := x.caller.Tenant().Customers; customers != nil {
		return customers.Header
	}
	return ""
}

// statedCustomer returns a copy of the id in a header, since the gate keeps it.
func statedCustomer(fields http1.Fields, header string) (string, *llm.Problem) {
	if header == "" {
		return "", nil
	}
	if fields.Count(header) > 1 {
		return "", repeatedCustomer
	}
	id := string(fields.Get(header))
	if !policy.ValidCustomerID(id) {
		return "", malformedCustomer
	}
	return id, nil
}

// queriedCustomer returns whose usage a request asks for, by its query or its header: nil for the
// whole tenant's. The two must agree, so that a tenant that sets the header for its customers
// shows each only its own.
func (x *exchange) queriedCustomer() (*string, *llm.Problem) {
	_, text, _ := strings.Cut(string(x.request.target), "?")
	query, err := url.ParseQuery(text)
	ids := query["customer"]
	delete(query, "customer")
	header := x.customerHeader()
	inHeader := x.request.fields.Count(header) > 0
	switch {
	case err != nil, len(query) > 0:
		return nil, unknownParameter
	case len(ids) > 0 && header == "":
		return nil, noCustomers
	case len(ids) > 1, len(ids) == 1 && inHeader && ids[0] != x.customer:
		return nil, repeatedCustomer
	case inHeader:
		return new(x.customer), nil
	case len(ids) == 0:
		return nil, nil
	case !policy.ValidCustomerID(ids[0]):
		return nil, malformedCustomer
	}
	return &ids[0], nil
}
