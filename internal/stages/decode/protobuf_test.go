package decode

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// protoc compiles a file of testdata with a real compiler.
func protoc(t testing.TB, name string) protoreflect.FileDescriptor {
	builtIn := protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		file, err := new(protoImports).FindFileByPath(path)
		if err != nil {
			return protocompile.SearchResult{}, err
		}
		renamed := protodesc.ToFileDescriptorProto(file)
		renamed.Name = &path
		return protocompile.SearchResult{Proto: renamed}, nil
	})
	compiler := protocompile.Compiler{Resolver: protocompile.CompositeResolver{&protocompile.SourceResolver{ImportPaths: []string{"testdata"}}, builtIn}}
	files, err := compiler.Compile(t.Context(), name)
	must(t, err)
	return files[0]
}

func protoSources(t testing.TB, names ...string) (sources []source) {
	for _, name := range names {
		text, err := os.ReadFile("testdata/" + name)
		must(t, err)
		sources = append(sources, source{name, string(text)})
	}
	return sources
}

// protoOf encodes the first message of a file from its text form.
func protoOf(t testing.TB, file protoreflect.FileDescriptor, text string) []byte {
	message := dynamicpb.NewMessage(file.Messages().Get(0))
	must(t, prototext.Unmarshal([]byte(text), message))
	data, err := proto.Marshal(message)
	must(t, err)
	return data
}

func nested(number protowire.Number, data string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), data))
}

func TestProtobufSchemaTextWithReferencesAndBuiltInImports(t *testing.T) {
	transcode, err := compileProtobuf(protoSources(t, "customer.proto", "order.proto"))
	must(t, err)
	data := protoOf(t, protoc(t, "order.proto"), `order_id: 9007199254740993 total {value: "\x04\xb5" scale: 2}
		placed_at {seconds: 1} customer {name: "n"} cash {units: 5} state: 7`)
	got, err := transcode.json(append([]byte{0}, data...))
	expect(t, got, err, `{"order_id":9007199254740993,"sequence":0,"total":"12.05","placed_at":"1970-01-01T00:00:01Z",`+
		`"customer":{"name":"n","tags":[]},"lines":[],"counts":{},"cash":{"currency_code":"","units":5,"nanos":0},"state":7}`)
}

func TestProtobufBecomesPlainJSONWithinLimits(t *testing.T) {
	const (
		proto3 = `syntax = "proto3"; `
		three  = proto3 + `message A { int32 a = 1; } message B { map<string, string> m = 1; message C { bool c = 1; } }`
		anyOf  = proto3 + `import "google/protobuf/any.proto"; message A { google.protobuf.Any any = 1; } message B { int64 b = 1; } message E {}`
		tree   = proto3 + `message T { T child = 1; }`
	)
	deep := ""
	for range 300 {
		deep = nested(1, deep)
	}
	wide := proto3 + `message W { repeated W all = 1; string ` + strings.Repeat("x", 1000) + ` = 2; }`
	for _, c := range []struct{ name, schema, data, want string }{
		{"no indexes mean the first message", three, "\x00\x08\x01", `{"a":1}`},
		{"indexes pass over the entry that a map implies", three, "\x04\x02\x00\x08\x01", `{"c":true}`},
		{"a map as registries print it", proto3 + `message A { repeated .A.MEntry m = 1;
			message MEntry { option map_entry = true; int32 key = 1; string value = 2; } }`, "\x00" + nested(1, "\x08\x05"), `{"m":{"5":""}}`},
		{"options from a file that is not there", proto3 + `import "confluent/meta.proto";
			message A { int32 a = 1 [(confluent.field_meta) = {doc: "x"}]; }`, "\x00", `{"a":0}`},
		{"proto2 with a group", `syntax = "proto2"; message A { optional int32 a = 1 [default = 5]; optional group G = 2 { required int32 b = 1; } }`,
			"\x00\x13\x08\x01\x14", `{"g":{"b":1}}`},
		{"editions", `edition = "2023"; message A { int32 a = 1; int32 b = 2 [features.field_presence = IMPLICIT]; }`, "\x00", `{"b":0}`},
		{"a field with its type's name", proto3 + `package p; message A { Part Part = 1; map<string, Part> m = 2; message B { Part b = 1; } }
			message Part { int32 n = 1; }`, "\x00" + nested(1, "\x08\x01"), `{"Part":{"n":1},"m":{}}`},
		{"a oneof and an enum's value with a type's name", proto3 + `message A { enum Kind { Card = 0; } oneof Cash { Card a = 1; Cash b = 2; } }
			message Card {} enum Cash { NONE = 0; }`, "\x00\x10\x00", `{"b":"NONE"}`},
		{"a field with an imported type's name", proto3 + `package google.type; import "google/type/date.proto"; message A { Date Date = 1; }`,
			"\x00" + nested(1, "\x08\x01"), `{"Date":{"year":1,"month":0,"day":0}}`},
		{"unknown fields", three, "\x00\x10\x01", `{"a":0}`},
		{"any of a known type", anyOf, "\x00" + nested(1, nested(1, "x/B")+nested(2, "\x08\x01")), `{"any":{"@type":"x/B","b":1}}`},
		{"any of an empty type", anyOf, "\x00" + nested(1, nested(1, "x/E")), `{"any":{"@type":"x/E"}}`},
		{"any of an unknown type", anyOf, "\x00" + nested(1, nested(1, "x/Z")+nested(2, "\x08\x01")), `{"any":{"@type":"x/Z","value":"CAE="}}`},
		{"no indexes where there is one message, from KafkaJS", tree, nested(1, ""), `{"child":{}}`},
		{"Apicurio's name in place of indexes", three, "\x03" + nested(1, "B"), `{"m":{}}`},
		{"Apicurio's name and then indexes", three, "\x03" + nested(1, "A") + "\x00\x08\x01", `{"a":1}`},
		{"two enums with the same symbol", proto3 + `enum X { UNKNOWN = 0; } enum Y { UNKNOWN = 0; Unknown = 1; ALSO = 1; } message A { X x = 1; Y y = 2; }`,
			"\x00\x10\x01", `{"x":"UNKNOWN","y":"Unknown"}`},
		{"an enum with a default and an alias", `syntax = "proto2"; enum X { option allow_alias = true; P = 1; Q = 1; }
			message A { optional X x = 1 [default = Q]; }`, "\x00\x08\x01", `{"x":"P"}`},
		{"Latin-1 in proto2", `syntax = "proto2"; message A { optional string s = 1; }`, "\x00" + nested(1, "caf\xe9"), "{\"s\":\"caf\uFFFD\"}"},
		{"edition 2024", `edition = "2024"; option features.enforce_naming_style = STYLE_LEGACY; message A { int32 a = 1; int32 b = 2; }`, "\x00\x08\x00", `{"a":0}`},
		{"a byte-order mark in the schema", "\ufeff" + three, "\x00", `{"a":0}`},
		{"an extension", `syntax = "proto2"; message A { extensions 5 to 9; } extend A { optional int32 e = 5; }`, "\x00\x28\x01", `{}`},

		{"Latin-1 in proto3", proto3 + `message A { string s = 1; }`, "\x00" + nested(1, "caf\xe9"), "error: not UTF-8"},
		{"no indexes where there are several messages", three, "\x08\x01", "error: message indexes"},
		{"a wrong index where there is one message", tree, "\x02\x02", "error: message indexes"},
		{"no indexes", three, "", "error: message indexes"},
		{"an index too high", three, "\x02\x04", "error: message indexes"},
		{"endless indexes", three, "\xfe\xff\xff\xff\xff\xff\xff\xff\x7f", "error: message indexes"},
		{"cut short", three, "\x00\x08", "error: cut short"},
		{"another schema", three, "\x00" + nested(1, "x"), "error: wrong wire type"},
		{"deep", tree, "\x00" + deep, "error: nested more than 200"},
		{"many empty messages", wide, "\x00" + strings.Repeat(nested(1, ""), 1000), "error: would pass the limit"},
		{"a missing type", proto3 + `import "gone.proto"; message A { Gone g = 1; }`, "", "error: field A.g"},
		{"bad syntax", `message {`, "", "error: syntax error"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var got []byte
			transcode, err := compileProtobuf([]source{{"test", c.schema}})
			if err == nil {
				got, err = transcode.json([]byte(c.data))
			}
			expect(t, got, err, c.want)
		})
	}
}

// The JSON must mean to the Protobuf library what the bytes do, with merges, oneofs and fields out of order.
func FuzzProtobufAgreesWithTheLibrary(f *testing.F) {
	file := protoc(f, "kinds.proto")
	transcode, err := compileProtobuf(protoSources(f, "kinds.proto"))
	must(f, err)
	first := protoOf(f, file, `i32: -1 i64: -9223372036854775808 u32: 4294967295 u64: 18446744073709551615 s32: -2 s64: -3
		f32: 4 sf64: -5 single: 0.1 doubles: [1e300, inf] flag: false text: "é\"" data: "\xff" colors: [GREEN, 9]
		child {i32: 1} children {} by_number {key: -1 value {text: "x"}} by_name {key: "" value: "v"} other {i32: 1}
		wrapped {value: 3} took {seconds: 1 nanos: 5} extra {fields {key: "k" value {list_value {values {null_value: 0}}}}}`)
	second, third := protoOf(f, file, `child {i64: 2} count: 0 doubles: 2`), protoOf(f, file, `other {i64: 2}`)
	for _, seed := range [][]byte{first, slices.Concat(first, second), slices.Concat(first, third), slices.Concat(first, second, third)} {
		_, err := transcode.json(append([]byte{0}, seed...))
		must(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		out, err := transcode.json(append([]byte{0}, data...))
		if err != nil {
			return
		}
		wellFormed(t, out)
		want, got := dynamicpb.NewMessage(file.Messages().Get(0)), dynamicpb.NewMessage(file.Messages().Get(0))
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, want) != nil {
			return
		}
		// What the library cannot write as JSON, such as a Value with nothing set, it does not read back either.
		if _, err := protojson.Marshal(want); err != nil {
			return
		}
		if err := protojson.Unmarshal(out, got); err != nil && !strings.Contains(err.Error(), "duplicate map key") || err == nil && !proto.Equal(got, want) {
			t.Fatalf("%s (%v) is not %v", out, err, want)
		}
	})
}
