// Package traceheader owns the names of the W3C trace context, and their place among a record's headers.
package traceheader

import (
	"strings"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// The names of the headers, and the length of a traceparent.
const (
	Parent     = "traceparent"
	State      = "tracestate"
	ParentSize = 55
)

// Is ignores case, as W3C asks of whoever reads these headers.
func Is(h record.Header, name string) bool { return strings.EqualFold(h.Key, name) }

// Replace returns a copy of headers with one header of that name, where the first was, or with none if
// value is empty.
func Replace(headers []record.Header, name, value string) []record.Header {
	replaced := make([]record.Header, 0, len(headers)+1)
	ours, done := record.Header{Key: name, Value: []byte(value)}, value == ""
	for _, h := range headers {
		switch {
		case !Is(h, name):
			replaced = append(replaced, h)
		case !done:
			replaced, done = append(replaced, ours), true
		}
	}
	if !done {
		replaced = append(replaced, ours)
	}
	return replaced
}
