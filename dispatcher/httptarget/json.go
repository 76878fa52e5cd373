package httptarget

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// maxDepth is encoding/json's limit on nesting.
const maxDepth = 10_000

// isJSON reports whether data is one JSON value in UTF-8.
func isJSON(data []byte) bool {
	// gjson is several times as fast, but recurses without limit: megabytes of "[" would take a stack of
	// hundreds. It gets only what cannot nest deeply.
	if len(data) > maxDepth && bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxDepth {
		return json.Valid(data) && utf8.Valid(data)
	}
	return gjson.ValidBytes(data) && utf8.Valid(data)
}

// appendString appends s as a JSON string, in at most six bytes for each of its own and two more.
func appendString(b []byte, s string) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	for _, r := range s { // A byte that is not UTF-8 comes out as U+FFFD.
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r < ' ':
			b = append(b, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		default:
			b = utf8.AppendRune(b, r)
		}
	}
	return append(b, '"')
}

// appendBytes appends decoded data as the JSON that it is, and other data as base64 or null.
func appendBytes(b, data []byte, decoded bool) []byte {
	switch {
	case decoded:
		return append(b, data...)
	case data == nil:
		return append(b, "null"...)
	}
	return append(base64.StdEncoding.AppendEncode(append(b, '"'), data), '"')
}

// bytesSize is at least what appendBytes adds.
func bytesSize(data []byte, decoded bool) int {
	if decoded {
		return len(data)
	}
	return base64.StdEncoding.EncodedLen(len(data)) + len("null")
}
