// Package netnstest gives a test namespaces of its own, and removes them when it ends.
package netnstest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/testenv/need"
	"github.com/weir/weir/testenv/netns"
)

// New returns a namespace with only a loopback interface.
func New(t testing.TB) *netns.Namespace {
	t.Helper()
	need.Root(t)
	ns, err := netns.New()
	require.NoError(t, err)
	t.Cleanup(ns.Close)
	return ns
}

// NewPair returns a client host and a server host, joined by a veth.
func NewPair(t testing.TB) *netns.Pair {
	t.Helper()
	need.Root(t)
	pair, err := netns.NewPair()
	require.NoError(t, err)
	t.Cleanup(pair.Close)
	return pair
}
