package decode

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// transcode writes Protobuf straight out as JSON. The library's own way builds a dynamic message first,
// which no limit on output would bound, and turns 64-bit integers into strings that rules cannot compare.
func (s *protoSchema) transcode(p payload) (json []byte, name string, err error) {
	message, data, err := s.choose(p)
	if err != nil {
		return nil, "", err
	}
	r := protoReader{schema: s, output: newOutput(len(data))}
	r.message(s.compiled[message], data, 0)
	json, err = r.finish()
	return json, string(message.FullName()), err
}

type protoReader struct {
	schema *protoSchema
	*output
	// spans is a stack: each message being written has its own on top of its parent's.
	spans []span
}

func (r *protoReader) message(m *protoMessage, data []byte, depth int) {
	if !r.ok(depth) {
		return
	}
	base := len(r.spans)
	w := r.scan(m, data)
	switch m.form {
	case protoMapEntry:
		r.mapKey(&m.fields[0], w.next(0), depth)
		r.single(&m.fields[1], w.next(1), depth)
	case protoWrapper:
		r.field(&m.fields[0], w.next(0), depth)
	case protoValue:
		r.anyValue(m, w, depth)
	case protoTimestamp, protoDuration:
		r.time(m, w, depth)
	case protoFieldMask:
		r.fieldMask(w)
	case protoDecimal:
		unscaled, _, scale := w.next(0).last(), w.next(1), w.next(2).varint()
		r.decimal(unscaled, int(int32(scale)))
	case protoAny:
		r.any(w.next(0).last(), w.next(1).last(), depth+1)
	default:
		r.object(m, w, depth+1)
	}
	r.spans = r.spans[:base]
}

// object writes absent fields with their zero value, except those that can tell absent from zero.
func (r *protoReader) object(m *protoMessage, w wire, depth int) {
	r.char('{')
	for i := 0; i < len(m.fields) && r.ok(depth); i++ {
		f, values := &m.fields[i], w.next(i)
		if len(values.spans) == 0 && f.HasPresence() {
			continue
		}
		r.raw(f.label)
		r.field(f, values, depth)
		r.char(',')
	}
	r.end('}')
}

func (r *protoReader) field(f *protoField, values wire, depth int) {
	switch {
	case f.IsMap():
		r.char('{')
		r.repeated(f, values, depth+1)
		r.end('}')
	case f.IsList():
		r.char('[')
		r.repeated(f, values, depth+1)
		r.end(']')
	default:
		r.single(f, values, depth)
	}
}

func (r *protoReader) repeated(f *protoField, values wire, depth int) {
	plain := wireType(f.Kind())
	for i := 0; i < len(values.spans) && r.ok(depth); i++ {
		data := values.at(i)
		if values.spans[i].kind == plain {
			r.value(f, data, depth)
			r.char(',')
			continue
		}
		for len(data) > 0 && r.ok(depth) { // packed
			size := protowire.ConsumeFieldValue(f.Number(), plain, data)
			if size < 0 {
				r.fail(errTruncated)
				return
			}
			r.value(f, data[:size], depth)
			r.char(',')
			data = data[size:]
		}
	}
}

// single writes a field that has one value: the last one given, or for a message all of them merged.
func (r *protoReader) single(f *protoField, values wire, depth int) {
	data := values.last()
	if f.message != nil && len(values.spans) > 1 {
		data = nil
		for i := range values.spans {
			data = append(data, values.at(i)...)
		}
		// The copy counts as output, or else merges within merges would multiply the record's size.
		r.limit -= len(data)
	}
	r.value(f, data, depth)
}

func (r *protoReader) mapKey(f *protoField, values wire, depth int) {
	if f.Kind() == protoreflect.StringKind {
		r.single(f, values, depth)
	} else {
		r.char('"')
		r.single(f, values, depth)
		r.char('"')
	}
	r.char(':')
}

// value writes one value, which is zero if data is empty.
func (r *protoReader) value(f *protoField, data []byte, depth int) {
	switch kind := f.Kind(); {
	case f.message != nil:
		r.message(f.message, data, depth)
	case kind == protoreflect.StringKind && f.loose:
		r.looseText(data)
	case kind == protoreflect.StringKind:
		r.text(data)
	case kind == protoreflect.BytesKind:
		r.bytes(data)
	case wireType(kind) == protowire.VarintType:
		n, _ := protowire.ConsumeVarint(data)
		r.number(f, n)
	default:
		var word [8]byte
		copy(word[:], data)
		r.number(f, binary.LittleEndian.Uint64(word[:]))
	}
}

func (r *protoReader) number(f *protoField, n uint64) {
	switch f.Kind() {
	case protoreflect.BoolKind:
		r.bool(n != 0)
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		r.int(int64(int32(n)))
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		r.int(int64(n))
	case protoreflect.Sint32Kind:
		r.int(protowire.DecodeZigZag(n & math.MaxUint32))
	case protoreflect.Sint64Kind:
		r.int(protowire.DecodeZigZag(n))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		r.int(int64(uint32(n)))
	case protoreflect.FloatKind:
		r.float(float64(math.Float32frombits(uint32(n))), 32)
	case protoreflect.DoubleKind:
		r.float(math.Float64frombits(n), 64)
	case protoreflect.EnumKind:
		if symbol, ok := f.symbols[protoreflect.EnumNumber(int32(n))]; ok {
			r.raw(symbol)
		} else {
			r.int(int64(int32(n)))
		}
	default:
		r.json = strconv.AppendUint(r.json, n, 10)
	}
}

// any writes a google.protobuf.Any. A type that the schema does not know keeps its bytes.
func (r *protoReader) any(url, data []byte, depth int) {
	r.raw(`{"@type":`)
	r.text(url)
	name := string(url[bytes.LastIndexByte(url, '/')+1:])
	switch m := r.schema.named[protoreflect.FullName(name)]; {
	case m == nil || m.form == protoMapEntry:
		r.raw(`,"value":`)
		r.bytes(data)
	case m.form != protoObject:
		r.raw(`,"value":`)
		r.message(m, data, depth)
	default:
		// The message's fields join this object, so its braces become commas.
		start := len(r.json)
		if r.message(m, data, depth); r.err != nil {
			return
		}
		r.json[start], r.json = ',', r.json[:len(r.json)-1]
	}
	r.end('}')
}
