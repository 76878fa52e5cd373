// Package render owns how commands talk to a terminal: tables, JSON, figures, record data as inert
// text, and times as people type them.
package render

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Text returns s on one line, with Go escapes in place of whatever a terminal would act on or hide:
// control characters, direction overrides and bytes that are not UTF-8. Its result passes through
// it again unchanged.
func Text(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// NotPrintableASCII reports whether r is outside what every protocol can carry as it is, in a header or a token.
func NotPrintableASCII(r rune) bool { return r < ' ' || r > '~' }

// Cut shortens s to at most limit characters, the last of which is then an ellipsis.
func Cut(s string, limit int) string {
	count, keep := 0, 0
	for i := range s {
		if count == limit {
			return s[:keep] + "…"
		}
		count, keep = count+1, i
	}
	return s
}

// MaxReason is the most bytes that the reason of a verdict or a dead letter has.
const MaxReason = 1024

// CutBytes returns at most limit bytes of valid UTF-8 that do not keep the rest of s alive.
func CutBytes(s string, limit int) string {
	s = strings.ToValidUTF8(s[:min(len(s), limit+utf8.UTFMax-1)], "\uFFFD")
	return strings.Clone(strings.ToValidUTF8(s[:min(len(s), limit)], ""))
}

// keyLimit is the most characters of a key that are shown.
const keyLimit = 64

// Key shows a record's key: quoted, escaped and cut short, or the bare word null.
func Key(key []byte) string {
	if key == nil {
		return "null"
	}
	return strconv.Quote(Cut(string(key), keyLimit))
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Shell returns s as one word of a suggested command.
func Shell(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(Text(s), "'", `'\''`) + "'"
}

// Count writes n with separators between the thousands.
func Count[N ~int | ~int64 | ~uint64](n N) string { return humanize.Comma(int64(n)) }

// Plural writes n and a noun whose plural ends in s.
func Plural[N ~int | ~int64 | ~uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Duration writes d to about the precision that a person wants.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	case d >= 10*time.Second:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	case d >= 10*time.Millisecond:
		return d.Round(time.Millisecond).String()
	default:
		return d.Round(10 * time.Microsecond).String()
	}
}
