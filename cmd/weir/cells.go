package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// noted returns "text (note)", or the text alone.
func noted(text, note string) string {
	if note == "" {
		return text
	}
	return text + " (" + note + ")"
}

func resourceCell(resource, model string) string {
	if model == "" {
		return resource
	}
	return resource + " of " + model
}

// someOf names the first few, and counts the rest.
func someOf(names []string) string {
	const mostNamed = 3
	who := strings.Join(names[:min(len(names), mostNamed)], ", ")
	if len(names) > mostNamed {
		who += fmt.Sprintf(" and %d more", len(names)-mostNamed)
	}
	return who
}

// percentage keeps three digits, since one tenant of 100,000 has 0.001%.
func percentage(fraction float64) string { return strconv.FormatFloat(100*fraction, 'g', 3, 64) + "%" }

func duration(ms int64) string {
	if ms == 0 {
		return ""
	}
	return (time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond).String()
}

// calendarDuration rounds up to a minute: "12d3h", "3h5m".
func calendarDuration(ms int64) string {
	const hour, day = 60, 24 * 60
	minutes := (ms + time.Minute.Milliseconds() - 1) / time.Minute.Milliseconds()
	if minutes >= day {
		return fmt.Sprintf("%dd%dh", minutes/day, minutes%day/hour)
	}
	return fmt.Sprintf("%dh%dm", minutes/hour, minutes%hour)
}

func moment(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Format(time.RFC3339)
}
