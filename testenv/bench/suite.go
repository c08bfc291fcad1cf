package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"regexp"

	"golang.org/x/perf/benchfmt"
)

// suite is some Go benchmarks of one package, and what to make of their figures.
type suite struct {
	name      string
	dir       string
	pattern   string
	benchtime string
	rows      []row
}

// figure names one number that a benchmark reports.
type figure struct {
	benchmark, unit string
}

// results has each figure's value in each round.
type results map[figure][]float64

func (s suite) run(rounds int) (results, error) {
	all := results{}
	for range rounds {
		cmd := exec.Command("go", "test", "-run", "^$", "-bench", s.pattern, "-benchtime", s.benchtime)
		cmd.Dir = s.dir
		output, err := cmd.CombinedOutput()
		if err != nil {
			return nil, fmt.Errorf("%w\n%s", err, output)
		}
		all.read(output)
	}
	return all, nil
}

func (all results) read(output []byte) {
	for reader := benchfmt.NewReader(bytes.NewReader(output), ""); reader.Scan(); {
		result, ok := reader.Result().(*benchfmt.Result)
		if !ok {
			continue
		}
		name := procsSuffix.ReplaceAllString(result.Name.String(), "")
		for _, v := range result.Values {
			if v.OrigUnit != "" {
				v.Value, v.Unit = v.OrigValue, v.OrigUnit
			}
			all[figure{name, v.Unit}] = append(all[figure{name, v.Unit}], v.Value)
		}
	}
}

// procsSuffix is the number of CPUs, which go test adds to each name.
var procsSuffix = regexp.MustCompile(`-\d+$`)
