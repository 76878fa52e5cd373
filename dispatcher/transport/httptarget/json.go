package httptarget

import (
	"encoding/base64"
	"unicode/utf8"

	"github.com/pushka-sidecar/pushka/internal/rawjson"
)

// maxDepth is encoding/json's limit on nesting.
const maxDepth = 10_000

// isJSON reports whether data is one JSON value in UTF-8.
func isJSON(data []byte) bool { return rawjson.Check(data, maxDepth) == nil }

// appendString appends s as a JSON string, with U+FFFD for each byte that is not UTF-8.
func appendString(b []byte, s string) []byte {
	if !utf8.ValidString(s) {
		s = string([]rune(s))
	}
	return rawjson.AppendString(b, []byte(s))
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
