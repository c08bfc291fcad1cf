package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// The last line of init.sh.
const (
	guestPassed = "weir-vm: passed"
	guestFailed = "weir-vm: failed"
)

var (
	passLine     = regexp.MustCompile(`^\s*--- PASS: |^Benchmark.*\s\d+\s+[\d.]+ \S`)
	skipLine     = regexp.MustCompile(`^\s*--- SKIP: (\S+)`)
	progressLine = regexp.MustCompile(`^\s*--- PASS: |^=== (RUN|PAUSE|CONT|NAME) |^PASS$`)
)

// judge copies a guest's console to out. It returns nil only if the guest ran some tests, skipped
// none, and lived to say that they passed.
func judge(console io.Reader, out io.Writer, verbose bool) error {
	var (
		ending  string
		ran     bool
		skipped []string
	)
	for lines := bufio.NewReader(console); ; {
		line, err := lines.ReadString('\n')
		if line == "" && err != nil {
			break
		}
		line = strings.TrimRight(line, "\r\n")
		if line == guestPassed || line == guestFailed {
			ending = line
			continue
		}
		ran = ran || passLine.MatchString(line)
		if match := skipLine.FindStringSubmatch(line); match != nil {
			skipped = append(skipped, match[1])
		}
		if verbose || !progressLine.MatchString(line) {
			fmt.Fprintln(out, line)
		}
	}
	switch {
	case ending == "":
		return errors.New("the guest stopped before its tests ended")
	case ending == guestFailed:
		return errors.New("tests failed")
	case len(skipped) > 0:
		return fmt.Errorf("nothing may be skipped in the guest, but these were: %s", strings.Join(skipped, ", "))
	case !ran:
		return errors.New("no test ran; check -run and -bench")
	}
	return nil
}
