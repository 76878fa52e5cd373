package decode

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"golang.org/x/text/encoding/charmap"
)

// fromJSON turns Avro's JSON encoding, which wraps a union's value and has no logical types, into the binary one,
// so that the app gets the same JSON from both.
func (t *avroType) fromJSON(data []byte) ([]byte, error) {
	data, err := decodeJSON(data)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	var w avroWriter
	if w.value(t, value); w.misfit != nil {
		return nil, fmt.Errorf("it is in Avro's JSON encoding, and has no value of type %.200s where the schema has one", w.misfit.name)
	}
	return w.out, nil
}

// avroWriter encodes parsed JSON as binary Avro.
type avroWriter struct {
	out []byte
	// misfit is the first type that its value did not fit.
	misfit *avroType
}

func (w *avroWriter) value(t *avroType, value any) {
	if w.misfit == nil && !w.fits(t, value) && w.misfit == nil {
		w.misfit = t
	}
}

// fits writes a value, and reports whether it has the form of its type.
func (w *avroWriter) fits(t *avroType, value any) bool {
	if t.kind == avroUnion {
		return w.branch(t, value)
	}
	switch value := value.(type) {
	case nil:
		return t.kind == avroNull
	case bool:
		if w.out = append(w.out, 0); value {
			w.out[len(w.out)-1] = 1
		}
		return t.kind == avroBoolean
	case json.Number:
		return w.number(t, value.String())
	case string:
		return w.text(t, value)
	case []any:
		return t.kind == avroArray && w.block(len(value), func() {
			for _, item := range value {
				w.value(t.parts[0], item)
			}
		})
	case map[string]any:
		return t.kind == avroRecord && w.record(t, value) || t.kind == avroMap && w.block(len(value), func() {
			for _, key := range slices.Sorted(maps.Keys(value)) {
				w.sized(key)
				w.value(t.parts[0], value[key])
			}
		})
	}
	return false
}

func (w *avroWriter) branch(union *avroType, value any) bool {
	name := "null"
	if value != nil {
		wrapper, _ := value.(map[string]any)
		if len(wrapper) != 1 {
			return false
		}
		for key, inner := range wrapper {
			name, value = key, inner
		}
	}
	i := slices.IndexFunc(union.parts, func(t *avroType) bool { return t.name == name })
	if i >= 0 {
		w.long(i)
		w.value(union.parts[i], value)
	}
	return i >= 0
}

func (w *avroWriter) record(t *avroType, object map[string]any) bool {
	byLabel := make(map[string]any, len(object))
	for name, value := range object {
		byLabel[quoted(name)+":"] = value
	}
	for i, label := range t.names {
		value, ok := byLabel[label]
		if !ok {
			return false
		}
		w.value(t.parts[i], value)
	}
	return true
}

func (w *avroWriter) block(count int, items func()) bool {
	if count > 0 {
		w.long(count)
		items()
	}
	w.long(0)
	return true
}

func (w *avroWriter) number(t *avroType, text string) bool {
	switch t.kind {
	case avroInteger, avroTime:
		n, err := strconv.ParseInt(text, 10, 64)
		w.out = binary.AppendVarint(w.out, n)
		return err == nil
	case avroFloat:
		f, err := strconv.ParseFloat(text, 32)
		w.out = binary.LittleEndian.AppendUint32(w.out, math.Float32bits(float32(f)))
		return err == nil
	case avroDouble:
		f, err := strconv.ParseFloat(text, 64)
		w.out = binary.LittleEndian.AppendUint64(w.out, math.Float64bits(f))
		return err == nil
	}
	return false
}

func (w *avroWriter) text(t *avroType, text string) bool {
	switch t.kind {
	case avroString:
		w.sized(text)
		return true
	case avroEnum:
		i := slices.Index(t.names, quoted(text))
		w.long(i)
		return i >= 0
	case avroFloat, avroDouble: // NaN or an infinity
		return w.number(t, text)
	case avroBytes, avroDecimal, avroBigDecimal, avroUUID, avroDuration:
		data, err := charmap.ISO8859_1.NewEncoder().String(text)
		if !t.fixed {
			w.long(len(data))
		}
		w.out = append(w.out, data...)
		return err == nil && (!t.fixed || len(data) == t.size)
	}
	return false
}

func (w *avroWriter) long(n int) { w.out = binary.AppendVarint(w.out, int64(n)) }

func (w *avroWriter) sized(text string) {
	w.long(len(text))
	w.out = append(w.out, text...)
}
