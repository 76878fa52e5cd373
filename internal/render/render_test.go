package render_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/pushka-sidecar/pushka/internal/render"
)

func TestTextKeepsWordsAndEscapesWhatATerminalWouldObey(t *testing.T) {
	const want = `订单 é "a" \x1b[2J\n\xff\u202e\u009b`
	if got := render.Text("订单 é \"a\" \x1b[2J\n\xff\u202e\u009b"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestKeysThatDifferLookDifferent(t *testing.T) {
	seen := map[string]bool{}
	for _, key := range [][]byte{nil, {}, []byte("null"), {0xff}, []byte(`\xff`)} {
		if seen[render.Key(key)] {
			t.Errorf("%s stands for two keys", render.Key(key))
		}
		seen[render.Key(key)] = true
	}
	if got := render.Key([]byte(strings.Repeat("é", 1000))); utf8.RuneCountInString(got) != 66 {
		t.Errorf("a long key is shown as %s", got)
	}
}

func TestACellCannotAddRowsOrColumns(t *testing.T) {
	var b strings.Builder
	table := render.NewTable(&b, "KEY", "N")
	table.Row("a\tb\nc", 1)
	if err := table.Flush(); err != nil || b.String() != "KEY      N\na\\tb\\nc  1\n" {
		t.Errorf("got %q, %v", b.String(), err)
	}
}

func TestShellQuotesAllButPlainWords(t *testing.T) {
	for in, want := range map[string]string{"orders/0=1": "orders/0=1", "": "''", "a'$(b)\n": `'a'\''$(b)\n'`} {
		if got := render.Shell(in); got != want {
			t.Errorf("Shell(%q) = %s, want %s", in, got, want)
		}
	}
}

func FuzzOutputIsPrintable(f *testing.F) {
	f.Add("a\x1b\x7f\u009b\u202e\U000e0001\xff\ufffd")
	f.Fuzz(func(t *testing.T, s string) {
		var b strings.Builder
		if err := render.JSON(&b, s); err != nil {
			t.Fatal(err)
		}
		var back string
		if err := json.Unmarshal([]byte(b.String()), &back); err != nil || utf8.ValidString(s) && back != s {
			t.Errorf("%q came back as %q, %v", s, back, err)
		}
		for _, out := range []string{render.Text(s), render.Key([]byte(s)), render.Shell(s), strings.TrimSuffix(b.String(), "\n")} {
			if !utf8.ValidString(out) || strings.ContainsFunc(out, func(r rune) bool { return !unicode.IsPrint(r) }) || render.Text(out) != out {
				t.Errorf("%q is shown as %q", s, out)
			}
		}
	})
}

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)

func TestParseTimeReadsMomentsAndSpans(t *testing.T) {
	for in, ago := range map[string]time.Duration{
		"-1h": time.Hour, "90m": 90 * time.Minute, "-2d": 48 * time.Hour, "1d12h": 36 * time.Hour,
		"2026-03-10": 12 * time.Hour, "2026-03-10 11:30": 30 * time.Minute, "2026-03-10T12:00:00+02:00": 2 * time.Hour,
		"2026-03-10T12:00:00+0300": 3 * time.Hour,
	} {
		if got, err := render.ParseTime(in, now); err != nil || now.Sub(got) != ago {
			t.Errorf("%s: got %v, %v; want %v ago", in, got, err, ago)
		}
	}
}

func TestParseTimeNamesWhatItRefuses(t *testing.T) {
	for _, in := range []string{"", "0", "17", "-", "+1h", "--1h", "1d-1h", "yesterday", "2026-13-01", "2026-03-11", "1969-12-31", "60000d"} {
		if _, err := render.ParseTime(in, now); err == nil || !strings.Contains(err.Error(), `"`+in+`"`) {
			t.Errorf("%q: got %v", in, err)
		}
	}
}

func TestParseDurationTakesWeeksDaysCapitalsAndISO8601(t *testing.T) {
	for in, want := range map[string]time.Duration{
		"1.5d": 36 * time.Hour, "0.1d1m": 145 * time.Minute, "1w": 168 * time.Hour, "1W2D3H": 219 * time.Hour, "250MS": 250 * time.Millisecond,
		"PT1M": time.Minute, "P1DT12H": 36 * time.Hour, "pt0.5s": 500 * time.Millisecond,
	} {
		if got, ok := render.ParseDuration(in); !ok || got != want {
			t.Errorf("%q gave %v, want %v", in, got, want)
		}
	}
}

func TestParseDurationRefusesOddDaysAndOverflow(t *testing.T) {
	for _, in := range []string{"d", "-2d", "1e2d", "infd", "1d5", "1d1d", "1h1d", "1d-1h", "200000d", "106751d24h", "1M", "P1M", "P", "PT", "1d1w", "1.2.3w"} {
		if got, ok := render.ParseDuration(in); ok {
			t.Errorf("%q gave %v", in, got)
		}
	}
}

func FuzzParseTimeStaysWithinKafkasTime(f *testing.F) {
	f.Add("-2d12h")
	f.Add("2026-03-10T11:00:00Z")
	f.Fuzz(func(t *testing.T, s string) {
		if got, err := render.ParseTime(s, now); err == nil && (got.After(now) || got.UnixMilli() < 0) {
			t.Errorf("%q gave %v", s, got)
		}
	})
}
