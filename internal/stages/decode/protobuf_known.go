package decode

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// protoForm is the shape of a message's JSON.
type protoForm uint8

const (
	protoObject protoForm = iota
	protoMapEntry
	// protoWrapper is a message that stands for its one field.
	protoWrapper
	protoValue
	protoDecimal
	protoAny
	protoTimestamp
	protoDuration
	protoFieldMask
)

// knownForms are the messages that are not written as objects. The Protobuf library's JSON for them will not do,
// because it refuses values that every binary reader takes, such as a Value with nothing set.
var knownForms = map[protoreflect.FullName]protoForm{
	"confluent.type.Decimal":      protoDecimal,
	"google.protobuf.Any":         protoAny,
	"google.protobuf.Timestamp":   protoTimestamp,
	"google.protobuf.Duration":    protoDuration,
	"google.protobuf.FieldMask":   protoFieldMask,
	"google.protobuf.Value":       protoValue,
	"google.protobuf.Struct":      protoWrapper,
	"google.protobuf.ListValue":   protoWrapper,
	"google.protobuf.DoubleValue": protoWrapper,
	"google.protobuf.FloatValue":  protoWrapper,
	"google.protobuf.Int64Value":  protoWrapper,
	"google.protobuf.UInt64Value": protoWrapper,
	"google.protobuf.Int32Value":  protoWrapper,
	"google.protobuf.UInt32Value": protoWrapper,
	"google.protobuf.BoolValue":   protoWrapper,
	"google.protobuf.StringValue": protoWrapper,
	"google.protobuf.BytesValue":  protoWrapper,
}

// anyValue writes the one field of a google.protobuf.Value that is set, or null, as Java does.
func (r *protoReader) anyValue(m *protoMessage, w wire, depth int) {
	if len(w.spans) == 0 {
		r.raw("null")
		return
	}
	set := int(w.spans[0].field)
	r.single(&m.fields[set], w.next(set), depth)
}

// time writes a Timestamp or a Duration. One that has no text form keeps its seconds and nanos, as an object.
func (r *protoReader) time(m *protoMessage, w wire, depth int) {
	fields := w
	seconds := int64(fields.next(0).varint())
	nanos := int32(fields.next(1).varint())
	switch {
	case m.form == protoTimestamp && (&timestamppb.Timestamp{Seconds: seconds, Nanos: nanos}).IsValid():
		r.char('"')
		r.json = time.Unix(seconds, 0).UTC().AppendFormat(r.json, "2006-01-02T15:04:05")
		r.fraction(nanos)
		r.raw(`Z"`)
	case m.form == protoDuration && (&durationpb.Duration{Seconds: seconds, Nanos: nanos}).IsValid():
		if r.char('"'); seconds < 0 || nanos < 0 {
			r.char('-')
			seconds, nanos = -seconds, -nanos
		}
		r.int(seconds)
		r.fraction(nanos)
		r.raw(`s"`)
	default:
		r.object(m, w, depth+1)
	}
}

// fraction writes nothing, or 3, 6 or 9 digits, as Protobuf's JSON mapping does.
func (r *protoReader) fraction(nanos int32) {
	if nanos == 0 {
		return
	}
	r.json = fmt.Appendf(r.json, ".%09d", nanos)
	for ; nanos%1000 == 0; nanos /= 1000 {
		r.json = r.json[:len(r.json)-3]
	}
}

var (
	snakeCasePath = regexp.MustCompile(`^([a-z0-9.]|_[a-z])*$`)
	snakeCaseWord = regexp.MustCompile(`_[a-z]`)
)

// fieldMask writes paths in camel case. One that could not be changed back, such as userId, stays as it is.
func (r *protoReader) fieldMask(values wire) {
	paths := make([]string, len(values.spans))
	for i := range paths {
		if paths[i] = string(values.at(i)); snakeCasePath.MatchString(paths[i]) {
			paths[i] = snakeCaseWord.ReplaceAllStringFunc(paths[i], func(word string) string { return strings.ToUpper(word[1:]) })
		}
	}
	r.text([]byte(strings.Join(paths, ",")))
}

// varint is the last value of an integer field, or zero.
func (w wire) varint() uint64 {
	n, _ := protowire.ConsumeVarint(w.last())
	return n
}
