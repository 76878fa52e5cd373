// Package rawjson owns the hot paths' work on JSON as bytes: validating a value, and quoting a string.
package rawjson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// The errors of Check.
var (
	ErrTooDeep = errors.New("it is nested too deep")
	ErrSyntax  = errors.New("it is not JSON")
	ErrNotUTF8 = errors.New("it has text that is not UTF-8")
)

// Check accepts exactly one JSON value in UTF-8, of at most maxDepth levels.
func Check(data []byte, maxDepth int) error {
	switch {
	// gjson is several times as fast as encoding/json, but recurses without limit.
	case tooDeep(data, maxDepth):
		return ErrTooDeep
	case !gjson.ValidBytes(data):
		return ErrSyntax
	case !utf8.Valid(data):
		return ErrNotUTF8
	}
	return nil
}

func tooDeep(data []byte, maxDepth int) bool {
	if len(data) <= maxDepth || bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) <= maxDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(data) && depth <= maxDepth; i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > maxDepth
}

// AppendString appends text, which must be UTF-8, as a JSON string: at most six bytes for each of its
// own, and two more.
func AppendString(out, text []byte) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	for {
		n := plainPrefix(text)
		out = append(out, text[:n]...)
		if n == len(text) {
			return append(out, '"')
		}
		switch c := text[n]; c {
		case '"', '\\':
			out = append(out, '\\', c)
		case '\n':
			out = append(out, '\\', 'n')
		default:
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
		text = text[n+1:]
	}
}

// plainPrefix counts the leading bytes that a JSON string holds unescaped, eight at a time while it can.
func plainPrefix(text []byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	n := 0
	for ; n+8 <= len(text); n += 8 {
		w := binary.LittleEndian.Uint64(text[n:])
		// A subtraction borrows into a high bit that was clear only if some byte is below what is subtracted.
		if ((w-ones*' ')|((w^ones*'"')-ones)|((w^ones*'\\')-ones))&^w&highs != 0 {
			break
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}
