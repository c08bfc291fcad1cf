package policy

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxCustomerID is the longest id of a customer, in bytes.
const MaxCustomerID = 256

// ValidCustomerID reports whether an id is one line of text, and short enough.
func ValidCustomerID(id string) bool {
	return len(id) <= MaxCustomerID && utf8.ValidString(id) && !strings.ContainsFunc(id, unicode.IsControl)
}

// Customers are a tenant's own users, whom it names in a header.
type Customers struct {
	// Header is in canonical letter case.
	Header string
	// Limits apply to each customer that is on no plan. Requests that name none count as one customer.
	Limits Limits
	// Planned has the limits of each id that a plan lists, merged with Limits.
	Planned map[string]Limits
	Plans   []Plan // in the file's order
}

// Plan gives some customers limits of their own.
type Plan struct {
	Name string
	IDs  []string
	// Limits are merged with those of Customers.
	Limits Limits
}

// LimitsOf returns a customer's limits, and whether a plan lists it.
func (c *Customers) LimitsOf(id string) (Limits, bool) {
	if limits, planned := c.Planned[id]; planned {
		return limits, true
	}
	return c.Limits, false
}
