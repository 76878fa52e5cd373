package render

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseDate reads a date with or without a time of day, in UTC unless it names a zone. zoneless is set
// for a time of day that names none, which its writer may have meant as local.
func ParseDate(s string) (t time.Time, zoneless, ok bool) {
	if t, err := time.Parse(time.DateOnly, s); err == nil {
		return t, false, true
	}
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, zone := range []string{"Z07:00", "Z0700", ""} {
			if t, err := time.Parse(time.DateOnly+"T"+clock+zone, strings.Replace(s, " ", "T", 1)); err == nil {
				return t, zone == "", true
			}
		}
	}
	return time.Time{}, false, false
}

// ParseTime reads a time in the past: 2026-01-02T15:04:05Z, with less after the date if need be and
// in UTC unless it names a zone, or a span before now such as -1h, 90m or -2d12h.
func ParseTime(s string, now time.Time) (time.Time, error) {
	t, ok := parseMoment(s, now)
	switch {
	case !ok:
		return time.Time{}, fmt.Errorf("%q is not a time; write one like 2026-01-02T15:04:05Z, or a span before now like -1h or -2d", s)
	case t.After(now):
		return time.Time{}, fmt.Errorf("%q is in the future: it is now %s, and a time without a zone is UTC", s, now.UTC().Format(time.RFC3339))
	case t.UnixMilli() < 0:
		// Kafka gives negative timestamps other meanings, such as "the end of the log".
		return time.Time{}, fmt.Errorf("%q is before 1970, where Kafka's time begins", s)
	}
	return t, nil
}

func parseMoment(s string, now time.Time) (time.Time, bool) {
	if t, _, ok := ParseDate(s); ok {
		return t, true
	}
	span := strings.TrimPrefix(s, "-")
	d, ok := ParseDuration(span)
	return now.Add(-d), ok && span != "0" && !strings.ContainsAny(span, "+-")
}

// ParseDuration reads what time.ParseDuration does, which may follow days of 24 hours, as in 2d, 1.5d or 1d12h.
func ParseDuration(s string) (time.Duration, bool) {
	days, rest, found := strings.Cut(s, "d")
	if found {
		n, err := strconv.ParseFloat(days, 64)
		if err != nil || strings.Trim(days, "0123456789.") != "" || strings.ContainsAny(rest, "+-") {
			return 0, false
		}
		s = fmt.Sprintf("%.12fh%s", 24*n, rest)
	}
	d, err := time.ParseDuration(s)
	return d, err == nil
}
