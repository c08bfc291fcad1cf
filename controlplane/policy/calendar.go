package policy

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zones of its own.
	"unicode"
)

const defaultLedgerMonths, maxLedgerMonths = 13, 1200

var (
	calendarPeriods = map[string]Algorithm{
		"d": Daily, "day": Daily, "days": Daily,
		"mo": Monthly, "mos": Monthly, "month": Monthly, "months": Monthly,
	}
	nominalPeriods = [Algorithms]time.Duration{Daily: 24 * time.Hour, Monthly: 30 * 24 * time.Hour}
	monthsIn       = map[string]int{"mo": 1, "mos": 1, "month": 1, "months": 1, "y": 12, "yr": 12, "year": 12, "years": 12}
)

var errKernelBudget = errors.New("the kernel has only buckets, and counts no day or month; write /s, /m or /h")

var ledgerSection = section[Policy]{
	{key: "keep", read: func(r *reader, f field, p *Policy) { set(r, f, &p.LedgerMonths, parseMonths) }},
}

func parseMonths(text string) (int, error) {
	number := strings.TrimRightFunc(text, unicode.IsLetter)
	count, err := strconv.ParseUint(strings.TrimSpace(number), 10, 16)
	months := int(count) * monthsIn[strings.ToLower(text[len(number):])]
	if err != nil || months < 1 || months > maxLedgerMonths {
		return 0, fmt.Errorf("%s is not from 1 to %d whole months; write it like 13mo or 7y", show(text), maxLedgerMonths)
	}
	return months, nil
}

// parseTimezone refuses Local, with which one file would mean different days on different hosts.
func parseTimezone(text string) (*time.Location, error) {
	if strings.EqualFold(text, "UTC") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(text)
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("%s is not an IANA time zone; write it with its capitals, like Europe/Berlin, America/New_York or UTC", show(text))
	}
	return zone, nil
}

// parseBudget reads the amount of a limit for each day or month.
func parseBudget(resource Resource, text string, algorithm Algorithm) (Limit, error) {
	var amount int64
	var err error
	switch resource {
	case Bytes, Connections, Refusals:
		err = errKernelBudget
	case Cost:
		var money Money
		money, err = parseMoney(text)
		amount = int64(money)
	default:
		amount, err = parseCount(text)
	}
	return Limit{Resource: resource, Algorithm: algorithm, Amount: amount, Period: nominalPeriods[algorithm], Burst: amount}, err
}
