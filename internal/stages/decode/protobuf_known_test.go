package decode

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func varint(number protowire.Number, n int64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(n)))
}

func TestWellKnownTypesDecodeWhateverTheyHold(t *testing.T) {
	const (
		value, structure = "google/protobuf/struct.proto google.protobuf.Value", "google/protobuf/struct.proto google.protobuf.Struct"
		mask             = "google/protobuf/field_mask.proto google.protobuf.FieldMask"
		timestamp        = "google/protobuf/timestamp.proto google.protobuf.Timestamp"
		duration         = "google/protobuf/duration.proto google.protobuf.Duration"
	)
	nan := string(binary.LittleEndian.AppendUint64([]byte{0x11}, math.Float64bits(math.NaN())))
	deep := ""
	for range 300 {
		deep = nested(6, nested(1, deep))
	}
	for _, c := range []struct{ name, fileAndType, data, want string }{
		{"an empty Value", value, "", `null`},
		{"NaN in a Value", value, nan, `"NaN"`},
		{"empty Values in a list", value, nested(6, nested(1, "")+nested(1, varint(4, 1))), `[null,true]`},
		{"an entry with no value", structure, nested(1, nested(1, "k")), `{"k":null}`},
		{"an empty Struct", structure, "", `{}`},
		{"deep lists", value, deep, "error: nested more than 200"},
		{"paths in either case", mask, nested(1, "userId") + nested(1, "home.post_code") + nested(1, "line_1") + nested(1, "*"), `"userId,home.postCode,line_1,*"`},
		{"no paths", mask, "", `""`},
		{"the first instant", timestamp, varint(1, -62135596800), `"0001-01-01T00:00:00Z"`},
		{"microseconds", timestamp, varint(1, 1) + varint(2, 10_000), `"1970-01-01T00:00:01.000010Z"`},
		{"milliseconds given as seconds", timestamp, varint(1, 1772600767089), `{"seconds":1772600767089,"nanos":0}`},
		{"negative nanos", timestamp, varint(1, -1) + varint(2, -5), `{"seconds":-1,"nanos":-5}`},
		{"less than a second back", duration, varint(2, -500_000_000), `"-0.500s"`},
		{"for ever", duration, varint(1, math.MaxInt64), `{"seconds":9223372036854775807,"nanos":0}`},
		{"a Variant", "confluent/type/variant.proto confluent.type.Variant", nested(1, "\x01\x00\x00") + nested(2, "\x0c\x07"), `{"metadata":"AQAA","value":"DAc="}`},
		{"a Decimal by its old path", "confluent/types/decimal.proto confluent.type.Decimal", nested(1, "\x05") + varint(3, 1), `"0.5"`},
		{"an Api", "google/protobuf/api.proto google.protobuf.Mixin", nested(1, "n"), `{"name":"n","root":""}`},
		{"a SourceContext", "google/protobuf/source_context.proto google.protobuf.SourceContext", "", `{"file_name":""}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			file, name, _ := strings.Cut(c.fileAndType, " ")
			transcode, err := compileProtobuf([]source{{"test", fmt.Sprintf(`syntax = "proto3"; import %q; message A { %s f = 1; }`, file, name)}})
			must(t, err)
			want := c.want
			if !strings.HasPrefix(want, "error: ") {
				want = `{"f":` + want + `}`
			}
			got, err := transcode.json([]byte("\x00" + nested(1, c.data)))
			expect(t, got, err, want)
		})
	}
}

func TestProtobufFilesCombineAsTheyDoInJava(t *testing.T) {
	const proto3 = `syntax = "proto3"; package p; `
	leaf := source{"leaf.proto", proto3 + `message A { int32 a = 1; } message B { bool b = 1; }`}
	wrapper := source{"wrapper.proto", proto3 + `import public "leaf.proto";`}
	for _, c := range []struct {
		name       string
		sources    []source
		data, want string
	}{
		{"only a public import", []source{leaf, wrapper}, "\x02\x02\x08\x01", `{"b":true}`},
		{"a public import of a public import", []source{leaf, wrapper, {"top", proto3 + `import public "wrapper.proto";`}}, "\x00\x08\x01", `{"a":1}`},
		{"a public import of a built-in file", []source{{"top", proto3 + `import public "google/type/date.proto";`}}, "\x00", `{"year":0,"month":0,"day":0}`},
		{"a type that an import passes on", []source{leaf, wrapper, {"top", proto3 + `import "wrapper.proto"; message T { B b = 1; }`}},
			"\x00" + nested(1, ""), `{"b":{"b":false}}`},
		{"two files with a message of one name", []source{
			{"x.proto", proto3 + `message Price { int32 x = 1; } message X { Price p = 1; }`},
			{"y.proto", proto3 + `message Price { int32 y = 1; } message Y { Price p = 1; }`},
			{"top", proto3 + `import "x.proto"; import "y.proto"; message T { X x = 1; Y y = 2; }`},
		}, "\x00" + nested(1, nested(1, "")) + nested(2, nested(1, "")), `{"x":{"p":{"x":0}},"y":{"p":{"y":0}}}`},
		{"a copy of a well-known file", []source{
			{"google/protobuf/duration.proto", `syntax = "proto3"; package google.protobuf; message Duration { int64 seconds = 1; }`},
			{"top", proto3 + `import "google/protobuf/duration.proto"; message T { google.protobuf.Duration d = 1; }`},
		}, "\x00" + nested(1, varint(1, 2)), `{"d":"2s"}`},
		{"two public imports, and no message", []source{leaf, {"top", proto3 + `import public "leaf.proto"; import public "google/type/date.proto";`}},
			"\x00", "error: message indexes"},
	} {
		t.Run(c.name, func(t *testing.T) {
			transcode, err := compileProtobuf(c.sources)
			must(t, err)
			got, err := transcode.json([]byte(c.data))
			expect(t, got, err, c.want)
		})
	}
}
