package eswitch

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weir/weir/dataplane"
)

// source is a prefix of a tenant's, or of a proxy's if it has no tenant.
type source struct {
	prefix netip.Prefix
	tenant string
	proxy  bool
	// parent is the longest source around this one.
	parent *source
}

// sourceTree is sorted by address, with each prefix before those inside it.
type sourceTree []*source

func newSourceTree(state dataplane.State) (sourceTree, error) {
	all := make([]*source, 0, len(state.Proxies)+len(state.Tenants))
	for _, prefix := range state.Proxies {
		if !prefix.IsValid() {
			return nil, errors.New("a proxy's address is not a valid prefix")
		}
		all = append(all, &source{prefix: dataplane.OnWire(prefix), proxy: true})
	}
	for _, t := range state.Tenants {
		for _, prefix := range t.Sources {
			if !prefix.IsValid() {
				return nil, fmt.Errorf("a source of tenant %q is not a valid prefix", t.Name)
			}
			all = append(all, &source{prefix: dataplane.OnWire(prefix), tenant: t.Name})
		}
	}
	slices.SortStableFunc(all, func(a, b *source) int { return a.prefix.Compare(b.prefix) })

	tree := make(sourceTree, 0, len(all))
	var last *source
	for _, s := range all {
		s.parent = last.around(s.prefix.Addr())
		switch {
		case s.parent != nil && s.parent.proxy:
			// A proxy is charged to nobody, even where a tenant names it more exactly.
		case s.parent == nil || s.parent.prefix != s.prefix:
			tree, last = append(tree, s), s
		case s.parent.tenant != s.tenant:
			return nil, fmt.Errorf("source %s of tenant %q is also another tenant's; give it to one", s.prefix, s.tenant)
		}
	}
	return tree, nil
}

// around returns the first of s and its ancestors that has the address, or nil.
func (s *source) around(addr netip.Addr) *source {
	for s != nil && !s.prefix.Contains(addr) {
		s = s.parent
	}
	return s
}

// find returns the longest source that has the address, or nil.
func (t sourceTree) find(addr netip.Addr) *source {
	at, exact := slices.BinarySearchFunc(t, only(addr), func(s *source, p netip.Prefix) int { return s.prefix.Compare(p) })
	switch {
	case exact:
		return t[at]
	case at == 0:
		return nil
	}
	return t[at-1].around(addr)
}
