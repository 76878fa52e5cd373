package config

import (
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/pushka-sidecar/pushka/internal/render"
)

var secretType = reflect.TypeFor[Secret]()

// isScalar reports whether a type is written as a single value.
func isScalar(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct:
		return len(keyNames(t)) == 0
	case reflect.Slice, reflect.Map, reflect.Pointer:
		return false
	}
	return true
}

// setScalar parses text into v. Its errors read on from the value: `"x" is not …`.
func setScalar(v reflect.Value, text string) (err error) {
	trimmed := strings.TrimSpace(text)
	switch p := v.Addr().Interface().(type) {
	case *Secret:
		// As in a file, a final line break is the editor's or the shell's.
		*p = Secret{Text: strings.TrimRight(text, "\r\n")}
	case *string:
		*p = trimmed
	case *bool:
		*p, err = parseBool(trimmed)
	case *int:
		if *p, err = strconv.Atoi(strings.ReplaceAll(trimmed, "_", "")); err != nil {
			err = errors.New("is not a whole number; write one such as 8")
		}
	case *float64:
		if *p, err = strconv.ParseFloat(trimmed, 64); err != nil || math.IsNaN(*p) {
			err = errors.New("is not a number; write one such as 100 or 0.5")
		}
	case *time.Duration:
		*p, err = parseDuration(trimmed)
	case *Size:
		*p, err = parseSize(trimmed)
	case *Start:
		*p, err = parseStart(trimmed)
	default:
		panic("config: no parser for " + v.Type().String())
	}
	return err
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("is neither true nor false; write one of those")
}

func parseDuration(text string) (time.Duration, error) {
	d, ok := render.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if !ok {
		return 0, errors.New("is not a duration; write a number and a unit (ms, s, m, h, d or w), such as 30s or 7d")
	}
	return d, nil
}

func parseSize(text string) (Size, error) {
	n, err := humanize.ParseBytes(text)
	// The library drops commas, which would make 1,5MiB ten times too large.
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, errors.New("is not a size; write one such as 512KiB or 64MiB")
	}
	return Size(n), nil
}

// String writes the size as the file would, exactly.
func (s Size) String() string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for s != 0 && s%1024 == 0 && len(units) > 1 {
		s, units = s/1024, units[1:]
	}
	return strconv.FormatInt(int64(s), 10) + units[0]
}

// parseStart also takes librdkafka's words for the two ends. A span counts back from now, which is the process's start.
func parseStart(text string) (Start, error) {
	switch strings.ToLower(text) {
	case "earliest", "smallest", "beginning":
		return Start{}, nil
	case "latest", "largest", "end":
		return Start{Latest: true}, nil
	}
	t, zoneless, ok := render.ParseDate(text)
	if !ok {
		var err error
		t, err = render.ParseTime(strings.ReplaceAll(text, " ", ""), time.Now().Truncate(time.Millisecond))
		ok = err == nil
	}
	// Kafka reads a negative timestamp as "latest" or "earliest".
	if ok && !zoneless && t.Unix() >= 0 {
		return Start{Time: t.UTC()}, nil
	}
	return Start{}, errors.New("is not a start; write earliest, latest, a span before now such as -1h, " +
		"or a time since 1970 with its zone, such as 2026-01-31T08:00:00Z")
}

// String writes the start as the file would.
func (s Start) String() string {
	switch {
	case s.Latest:
		return "latest"
	case s.Time.IsZero():
		return "earliest"
	}
	return s.Time.Format(time.RFC3339Nano)
}

// splitList splits text at commas and spaces. A pattern may hold commas, so it runs to the end.
func splitList(text string) []string {
	between := func(c rune) bool { return c == ',' || unicode.IsSpace(c) }
	var parts []string
	for {
		text = strings.TrimLeftFunc(text, between)
		end := strings.IndexFunc(text, between)
		switch {
		case text == "":
			return parts
		case end < 0 || IsPattern(text):
			return append(parts, text)
		}
		parts, text = append(parts, text[:end]), text[end:]
	}
}

var reference = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_][A-Za-z0-9_]*\})?`)

// expand replaces each ${NAME} by that variable, and $${ by ${. What a variable holds is not expanded again.
func expand(text string) (expanded string, err error) {
	size := 0
	expanded = reference.ReplaceAllStringFunc(text, func(ref string) string {
		if ref == "$${" || err != nil {
			return "${"
		}
		name := strings.Trim(ref, "${}")
		value, set := os.LookupEnv(name)
		switch size += len(value); {
		case name == "":
			err = errors.New("${ must begin a variable, as in ${NAME}; write $${ for the characters themselves")
		case !set:
			err = unsetVariable(name)
		case size > maxFileBytes:
			err = fmt.Errorf("its variables hold over %v; make the value smaller", Size(maxFileBytes))
		}
		return value
	})
	return expanded, err
}

func unsetVariable(name string) error {
	return fmt.Errorf("the environment variable %s is not set; set it, or write $${ for the characters themselves", showKey(name))
}
