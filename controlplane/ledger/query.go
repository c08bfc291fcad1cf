package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/controlplane/quota"
)

// Dimension is something to group usage by. Its value is the name that users give it.
type Dimension string

// The dimensions.
const (
	Month    Dimension = "month"
	Day      Dimension = "day"
	Tenant   Dimension = "tenant"
	Customer Dimension = "customer"
	Pool     Dimension = "pool"
	Model    Dimension = "model"
)

// Dimensions has them all, in the order that rows are sorted by.
var Dimensions = []Dimension{Month, Day, Tenant, Customer, Pool, Model}

// ParseDimensions reads names in any letter case and order. It returns each once, in the order of Dimensions.
func ParseDimensions(names []string) ([]Dimension, error) {
	named := make([]Dimension, len(names))
	for i, name := range names {
		named[i] = Dimension(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains(Dimensions, named[i]) {
			return nil, fmt.Errorf("cannot group by %q; choose from month, day, tenant, customer, pool and model", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(Dimensions), func(d Dimension) bool { return !slices.Contains(named, d) }), nil
}

// Query asks for sums over the ledger.
type Query struct {
	// From and To are both included.
	From, To quota.Day
	// Each filter is an exact name, or nil for any. An empty Customer means requests that named none.
	Tenant, Customer, Pool, Model *string
	GroupBy                       []Dimension
}

// Groups reports whether the query groups by a dimension.
func (q Query) Groups(by Dimension) bool { return slices.Contains(q.GroupBy, by) }

// Row is the reported usage of one group or, if Estimated is set, its estimated usage. The fields
// of Key that were not grouped by are zero. Grouped by Month alone, Day is the month's first.
type Row struct {
	Key
	Totals
}

// ErrOverflow says that a sum does not fit in 63 bits. In money, that is about 92 million.
var ErrOverflow = errors.New("a sum is too large to give exactly; ask for fewer days, or group by more")

// Reader answers queries.
type Reader interface {
	// Usage returns the rows that have any usage, in the order of Key.Compare.
	Usage(ctx context.Context, query Query) ([]Row, error)
}
