package quota

import "time"

const secondsInDay = 24 * 60 * 60

// Day is a date in the policy's time zone, as days since 1970-01-01.
type Day int32

// DayOf returns the date that a time has in its own location.
func DayOf(t time.Time) Day {
	year, month, day := t.Date()
	return Day(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsInDay)
}

// Time returns the date at midnight UTC, to format it or to do arithmetic on it.
func (d Day) Time() time.Time { return time.Unix(int64(d)*secondsInDay, 0).UTC() }

// String returns the date as 2027-01-31.
func (d Day) String() string { return d.Time().Format(time.DateOnly) }

// Month returns the first day of the date's month.
func (d Day) Month() Day { return d - Day(d.Time().Day()-1) }

// NextMonth returns the first day of the month after.
func (d Day) NextMonth() Day { return DayOf(d.Month().Time().AddDate(0, 1, 0)) }
