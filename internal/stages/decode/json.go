package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pushka-sidecar/pushka/internal/rawjson"
)

// decodeJSON accepts exactly one JSON value. What it returns is strictly JSON, since a batch embeds it as it is.
func decodeJSON(data []byte) ([]byte, error) {
	err := rawjson.Check(data, maxDepth)
	if errors.Is(err, rawjson.ErrSyntax) || errors.Is(err, rawjson.ErrNotUTF8) {
		data = standardJSON(data)
		err = rawjson.Check(data, maxDepth)
	}
	switch {
	case err == nil:
		return data, nil
	case errors.Is(err, rawjson.ErrTooDeep):
		return nil, errTooDeep
	case errors.Is(err, rawjson.ErrSyntax):
		return nil, notJSON(data)
	}
	return nil, err
}

// standardJSON undoes what common writers add to JSON, and their readers accept: a byte-order mark, the unused
// end of a buffer, and the bare NaN and Infinity of Python and Jackson.
func standardJSON(data []byte) []byte {
	if text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		data = text
	}
	return quoteNonFinite(bytes.TrimRight(data, "\x00"))
}

// quoteNonFinite gives the numbers that JSON lacks the form that they have in JSON made from Avro and Protobuf.
func quoteNonFinite(data []byte) []byte {
	out := make([]byte, 0, len(data))
	for len(data) > 0 {
		size := 1
		if data[0] == '"' {
			size = stringSize(data)
		} else if word := nonFiniteAt(data); word != "" {
			out = append(append(append(out, '"'), strings.TrimPrefix(word, "+")...), '"')
			data = data[len(word):]
			continue
		}
		out, data = append(out, data[:size]...), data[size:]
	}
	return out
}

func nonFiniteAt(data []byte) string {
	for _, word := range [...]string{"NaN", "Infinity", "-Infinity", "+Infinity"} {
		if len(data) >= len(word) && string(data[:len(word)]) == word {
			return word
		}
	}
	return ""
}

// stringSize measures the string that data begins with, quotes included.
func stringSize(data []byte) int {
	for i := 1; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(data)
}

func notJSON(data []byte) error {
	if len(data) > 1+idSize && data[0] == magicID && data[1] == 0 {
		return errors.New("it is not JSON, and begins like a record for the schema_registry decoder")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return fmt.Errorf("it is not JSON: %w, at byte %d", syntax, syntax.Offset)
	}
	return rawjson.ErrSyntax
}

// compileJSON takes only the title from a JSON Schema, because JSON describes itself.
func compileJSON(sources []source) transcoder {
	var schema map[string]any
	_ = json.Unmarshal([]byte(sources[len(sources)-1].text), &schema) // a schema may be just true, and has no title then
	title, _ := schema["title"].(string)
	return func(p payload) ([]byte, string, error) {
		json, err := decodeJSON(p.data)
		return json, title, err
	}
}
