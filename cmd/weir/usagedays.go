package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/weir/weir/controlplane/quota"
)

var (
	dayLayouts   = []string{"2006 1 2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"}
	monthLayouts = []string{"2006 1", "1 2006", "Jan 2006", "January 2006"}

	dateSeparators = regexp.MustCompile(`[-/.,\s]+`)
	yearNotFirst   = regexp.MustCompile(`^\d\d? \d\d? \d+$`)
)

// date is a flag that names a day or a month, either outright or by how many ago it was.
type date struct {
	given, relative bool
	day             quota.Day
	ago             int
}

func (d *date) setDay(text string) error {
	switch {
	case d.set(text, dayLayouts, "today", "yesterday"):
		return nil
	case yearNotFirst.MatchString(plainDate(text)):
		return errors.New("the order of day, month and year is ambiguous; write the whole year first, as 2027-01-31")
	}
	return errors.New("there is no such day; write it as 2027-01-31, today or yesterday")
}

func (d *date) setMonth(text string) error {
	if !d.set(text, monthLayouts, "this", "last") {
		return errors.New("there is no such month; write it as 2027-01, this or last")
	}
	return nil
}

func (d *date) set(text string, layouts []string, current, previous string) bool {
	text = plainDate(text)
	if ago, isWord := map[string]int{current: 0, previous: 1}[text]; isWord {
		*d = date{given: true, relative: true, ago: ago}
		return true
	}
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			*d = date{given: true, day: quota.DayOf(t)}
			return true
		}
	}
	return false
}

func plainDate(text string) string {
	return strings.ToLower(strings.TrimSpace(dateSeparators.ReplaceAllString(text, " ")))
}

func (d date) isFixed() bool { return d.given && !d.relative }

// on returns the day that the date means today. One that was not given is today.
func (d date) on(today quota.Day) quota.Day {
	if d.isFixed() {
		return d.day
	}
	return today - quota.Day(d.ago)
}

// dayRange is --from, --to and --month.
type dayRange struct{ from, to, month date }

func (r dayRange) check() error {
	if r.month.given && (r.from.given || r.to.given) {
		return errors.New("give --month, or --from and --to, not both")
	}
	return nil
}

func (r dayRange) needsToday() bool {
	return !r.month.isFixed() && (!r.to.isFixed() || r.from.relative)
}

func (r dayRange) resolve(today quota.Day) (from, to quota.Day, err error) {
	if !r.from.given && !r.to.given {
		from = r.month.on(today.Month()).Month() // The day before a month's first is in the last month.
		return from, from.NextMonth() - 1, nil
	}
	to = r.to.on(today)
	if from = to.Month(); r.from.given {
		from = r.from.on(today)
	}
	if from > to {
		err = fmt.Errorf("the first day, %s, is after the last, %s; change --from or --to", from, to)
	}
	return from, to, err
}
