package render

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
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
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, strings.Replace(s, " ", "T", 1)); err == nil {
			return t, true
		}
	}
	span := strings.TrimPrefix(s, "-")
	if days, rest, found := strings.Cut(span, "d"); found {
		n, err := strconv.ParseUint(days, 10, 16)
		if err != nil {
			return time.Time{}, false
		}
		now = now.Add(-time.Duration(n) * 24 * time.Hour)
		if span = rest; span == "" {
			return now, true
		}
	}
	d, err := time.ParseDuration(span)
	return now.Add(-d), err == nil && span != "0" && !strings.ContainsAny(span, "+-")
}
