package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRatioIsTheMedianOfEachRoundsRatio(t *testing.T) {
	all := results{}
	all.read([]byte("BenchmarkX/weir-2 1 10 ns/op\nBenchmarkX/peer-2 1 40 ns/op\n"))
	all.read([]byte("BenchmarkX/weir-2 1 90 ns/op\nBenchmarkX/peer-2 1 30 ns/op\n"))
	all.read([]byte("BenchmarkX/weir-2 1 60 ns/op\nBenchmarkX/peer-2 1 20 ns/op\n"))

	var out strings.Builder
	printTable(&out, []row{
		{"x", figure{"X/weir", "ns/op"}, figure{"X/peer", "ns/op"}, atMost(2)},
		{"y", figure{"X/weir", "ns/op"}, figure{"X/absent", "ns/op"}, atMost(2)},
	}, all)
	lines := strings.Split(out.String(), "\n")
	require.Equal(t, "x 60 30 ns/op 3 (0.25 to 3) ≤ 2: MISSED", strings.Join(strings.Fields(lines[1]), " "))
	require.Equal(t, "y not run", strings.TrimSpace(strings.Join(strings.Fields(lines[2]), " ")))
}

func TestAtLeastIsMetFromItsBoundUp(t *testing.T) {
	require.Equal(t, "≥ 2: met", atLeast(2).judge(2))
	require.Equal(t, "≥ 2: MISSED", atLeast(2).judge(1.9))
}
