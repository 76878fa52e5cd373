package decode

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

var errNotUTF8 = errors.New("it has text that is not UTF-8")

// checkJSON accepts exactly one JSON value. It must be strict, since a batch embeds the bytes as they are.
func checkJSON(data []byte) error {
	// First, because the validator recurses.
	if tooDeep(data) {
		return errTooDeep
	}
	if !gjson.ValidBytes(data) {
		return notJSON(data)
	}
	if !utf8.Valid(data) {
		return errNotUTF8
	}
	return nil
}

func notJSON(data []byte) error {
	if len(data) > headerSize && data[0] == magicByte {
		return errors.New("it is not JSON, and begins like a record for the schema_registry decoder")
	}
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(data, new(json.RawMessage)), &syntax) {
		return fmt.Errorf("it is not JSON: %w, at byte %d", syntax, syntax.Offset)
	}
	return errors.New("it is not JSON")
}

func tooDeep(data []byte) bool {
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

// appendString appends text, which must be UTF-8, as a JSON string.
func appendString(out, text []byte) []byte {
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
