package render

import (
	"cmp"
	"fmt"
	"regexp"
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

var (
	// daysFirst is weeks, days and whatever follows.
	daysFirst = regexp.MustCompile(`^(?:([\d.]+)w)?(?:([\d.]+)d)?([^+-]*)$`)
	// isoDuration is ISO 8601's form, in which Java and Spring write durations. Years and months have no fixed length.
	isoDuration = regexp.MustCompile(`(?i)^P((?:[\d.]+[WD])*)(?:T((?:[\d.]+[HMS])+))?$`)
)

// ParseDuration reads what time.ParseDuration does, which may follow weeks and days of 24 hours, as in 1w, 1.5d or
// 1d12h; or ISO 8601's PT30S. Units may be capitals, except for a lone M, which could mean months.
func ParseDuration(s string) (time.Duration, bool) {
	if m := isoDuration.FindStringSubmatch(s); m != nil {
		s = strings.ToLower(m[1] + m[2])
	}
	s = strings.NewReplacer("MS", "ms", "W", "w", "D", "d", "H", "h", "S", "s").Replace(s)
	if m := daysFirst.FindStringSubmatch(s); m != nil && m[1]+m[2] != "" {
		weeks, weeksErr := strconv.ParseFloat(cmp.Or(m[1], "0"), 64)
		days, daysErr := strconv.ParseFloat(cmp.Or(m[2], "0"), 64)
		if weeksErr != nil || daysErr != nil {
			return 0, false
		}
		s = fmt.Sprintf("%.12fh%s", 24*(7*weeks+days), m[3])
	}
	d, err := time.ParseDuration(s)
	return d, err == nil
}
