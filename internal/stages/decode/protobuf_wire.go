package decode

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// span is where a message's bytes give one value for a field.
type span struct {
	// field is an index into the message's fields.
	field      int32
	start, end int32
	kind       protowire.Type
}

// wire is a message's values, sorted by field. The format allows any order, and JSON needs a field's together.
type wire struct {
	data  []byte
	spans []span
}

// next takes the values of a field off the front. Fields must be taken in order.
func (w *wire) next(field int) wire {
	n := 0
	for n < len(w.spans) && int(w.spans[n].field) == field {
		n++
	}
	values := wire{w.data, w.spans[:n]}
	w.spans = w.spans[n:]
	return values
}

func (w wire) at(i int) []byte { return w.data[w.spans[i].start:w.spans[i].end] }

func (w wire) last() []byte {
	if len(w.spans) == 0 {
		return nil
	}
	return w.at(len(w.spans) - 1)
}

// scan pushes a message's spans on the stack. It passes over fields that the schema lacks.
func (r *protoReader) scan(m *protoMessage, data []byte) wire {
	base := len(r.spans)
	for at := 0; at < len(data); {
		number, kind, tagSize := protowire.ConsumeTag(data[at:])
		size := tagSize
		if tagSize > 0 {
			at += tagSize
			size = protowire.ConsumeFieldValue(number, kind, data[at:])
		}
		if size < 0 {
			r.fail(fmt.Errorf("its %s is cut short or is not Protobuf", m.desc.Name()))
			return wire{}
		}
		i, known := slices.BinarySearchFunc(m.fields, number, func(f protoField, n protowire.Number) int { return cmp.Compare(f.Number(), n) })
		if known {
			if !m.fields[i].takes(kind) {
				r.fail(fmt.Errorf("field %s has the wrong wire type, so it was written with another schema", m.fields[i].FullName()))
				return wire{}
			}
			start, end := content(number, kind, data[at:at+size])
			r.spans = append(r.spans, span{field: int32(i), start: int32(at + start), end: int32(at + end), kind: kind})
		}
		at += size
	}
	spans := m.dropOverridden(r.spans[base:])
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.field, b.field), cmp.Compare(a.start, b.start)) })
	return wire{data, spans}
}

// content finds a value within its framing.
func content(number protowire.Number, kind protowire.Type, value []byte) (start, end int) {
	switch kind {
	case protowire.BytesType:
		_, start = protowire.ConsumeVarint(value)
	case protowire.StartGroupType:
		group, _ := protowire.ConsumeGroup(number, value)
		return 0, len(group)
	}
	return start, len(value)
}

// dropOverridden removes the values of a oneof that a later value for another of its fields replaces.
func (m *protoMessage) dropOverridden(spans []span) []span {
	if m.desc.Oneofs().Len() == 0 {
		return spans
	}
	const none, settled = 0, -1
	chosen := make([]int32, m.desc.Oneofs().Len()) // a field's index plus one
	first := len(spans)
	for _, s := range slices.Backward(spans) {
		if oneof := m.fields[s.field].ContainingOneof(); oneof != nil {
			choice := &chosen[oneof.Index()]
			if *choice != none && *choice != s.field+1 {
				*choice = settled
				continue
			}
			*choice = s.field + 1
		}
		first--
		spans[first] = s
	}
	return spans[first:]
}

func (f *protoField) takes(kind protowire.Type) bool {
	plain := wireType(f.Kind())
	return kind == plain || kind == protowire.BytesType && f.IsList() && f.message == nil
}

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	}
	return protowire.VarintType
}
