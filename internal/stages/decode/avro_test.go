package decode

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/twmb/avro"
)

// avroOf encodes integers and strings as Avro does, and copies bytes.
func avroOf(values ...any) (data []byte) {
	for _, value := range values {
		switch v := value.(type) {
		case int:
			data = binary.AppendVarint(data, int64(v))
		case string:
			data = append(binary.AppendVarint(data, int64(len(v))), v...)
		case []byte:
			data = append(data, v...)
		}
	}
	return data
}

func logical(base, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, base, name)
}

// optional puts a type where it is not the whole schema. Its values begin with a 1.
func optional(schema string) string { return `["null",` + schema + `]` }

const (
	money      = `{"type":"bytes","logicalType":"decimal","precision":40,"scale":2}`
	linkedList = `{"type":"record","name":"a.Node","fields":[{"name":"next","type":["null","Node"]}]}`
	nulls      = `{"type":"array","items":"null"}`
)

// recordOf is a record whose fields a, b and so on have the given types.
func recordOf(name string, types ...string) string {
	var fields []string
	for i, t := range types {
		fields = append(fields, fmt.Sprintf(`{"name":"%c","type":%s}`, 'a'+i, t))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

var events = `[` + recordOf("Opened", `"int"`) + `,` + recordOf("shop.Closed", `"int"`) + `]`

// doubling is a short schema whose one value has two to the n nulls, and takes no bytes.
func doubling(n int) string {
	if n == 0 {
		return `{"type":"record","name":"R0","fields":[{"name":"a","type":"null"}]}`
	}
	return fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":"R%d"}]}`, n, doubling(n-1), n-1)
}

var avroCases = []struct {
	name, schema string
	data         []byte
	want         string
}{
	{"largest long", `"long"`, avroOf(math.MaxInt64), `9223372036854775807`},
	{"float keeps its own digits", `"float"`, []byte{0xcd, 0xcc, 0xcc, 0x3d}, `0.1`},
	{"infinity", `"double"`, []byte{0, 0, 0, 0, 0, 0, 0xf0, 0xff}, `"-Infinity"`},
	{"bytes at the top have no length", `"bytes"`, []byte{1, 2}, `"AQI="`},
	{"bytes elsewhere have", `["null","bytes"]`, avroOf(1, "\x01\x02"), `"AQI="`},
	{"a decimal at the top has no length either", money, []byte{0x02, 0x05}, `"5.17"`},
	{"decimal below one", optional(money), avroOf(1, "\xfb"), `"-0.05"`},
	{"decimal of nine bytes", optional(money), avroOf(1, "\xff\x00\x00\x00\x00\x00\x00\x00\x00"), `"-184467440737095516.16"`},
	{"fixed decimal", `{"type":"fixed","name":"F","size":2,"logicalType":"decimal","precision":4}`, []byte{1, 0}, `"256"`},
	{"big decimal", optional(logical("bytes", "big-decimal")), avroOf(1, string(avroOf("\x07", -2))), `"700"`},
	{"timestamp before 1970", logical("long", "timestamp-micros"), avroOf(-1), `"1969-12-31T23:59:59.999999Z"`},
	{"timestamp in nanoseconds", logical("long", "timestamp-nanos"), avroOf(1_772_323_199_000_000_010), `"2026-02-28T23:59:59.00000001Z"`},
	{"local timestamp", logical("long", "local-timestamp-millis"), avroOf(1000), `"1970-01-01T00:00:01"`},
	{"timestamp past the year 9999", logical("long", "timestamp-millis"), avroOf(math.MaxInt64), `9223372036854775807`},
	{"date", logical("int", "date"), avroOf(19782), `"2024-02-29"`},
	{"time of day", logical("int", "time-millis"), avroOf(3_600_500), `"01:00:00.5"`},
	{"time past midnight", logical("int", "time-millis"), avroOf(86_400_000), `86400000`},
	{"unknown logical type", logical("long", "io.debezium.time"), avroOf(7), `7`},
	{"uuid", `{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, []byte("0123456789abcdef"), `"30313233-3435-3637-3839-616263646566"`},
	{"duration", `{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`, []byte{1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0}, `{"months":1,"days":2,"milliseconds":3}`},
	{"blocks with and without sizes", `{"type":"map","values":"int"}`, avroOf(-1, 3, "a", 1, 1, "b\"", 2, 0), `{"a":1,"b\"":2}`},
	{"empty array", nulls, avroOf(0), `[]`},
	{"recursion", linkedList, avroOf(1, 0), `{"next":{"next":null}}`},
	{"a default of the wrong type", `{"type":"record","name":"R","fields":[{"name":"a","type":"int","default":null}]}`, avroOf(1), `{"a":1}`},
	{"a type name in braces", `{"type":"array","items":{"type":"string","avro.java.string":"String"}}`, avroOf(1, "a", 0), `["a"]`},
	{"Kafka Connect's decimal", `{"type":"bytes","scale":2,"precision":64,"connect.version":1,"logicalType":"decimal"}`, []byte{100}, `"1.00"`},
	{"a scale above the precision", optional(`{"type":"bytes","logicalType":"decimal","precision":2,"scale":3}`), avroOf(1, "\x05"), `"0.005"`},
	{"a decimal with no precision", optional(`{"type":"bytes","logicalType":"decimal","scale":1}`), avroOf(1, "\x05"), `"0.5"`},
	{"a precision that does not fit", `{"type":"fixed","name":"F","size":1,"logicalType":"decimal","precision":9,"scale":1}`, []byte{5}, `"0.5"`},
	{"a scale that is no number", optional(`{"type":"bytes","logicalType":"decimal","precision":2,"scale":"x"}`), avroOf(1, "\x05"), `"BQ=="`},
	{"a logical type beside the field's type", `{"type":"record","name":"R","fields":[{"name":"a","type":"bytes","logicalType":"decimal"},
		{"name":"b","type":"int","logicalType":"date"}]}`, avroOf("\x05", 1), `{"a":"BQ==","b":1}`},
	{"an alias that is a field's name", `{"type":"record","name":"R","fields":[{"name":"a","type":"int","aliases":["a"]}]}`, avroOf(1), `{"a":1}`},
	{"a name with a hyphen", `{"type":"record","name":"my-db.Row","fields":[]}`, nil, `{}`},
	{"the unused end of a buffer", `"string"`, avroOf("a", []byte{0, 0, 0}), `"a"`},
	{"Latin-1", `"string"`, avroOf("caf\xe9 \xe9\xe8"), "\"caf\uFFFD \uFFFD\uFFFD\""},
	{"text cut within a character", `{"type":"map","values":"string"}`, avroOf(1, "\xff", "\xe2\x82", 0), "{\"\uFFFD\":\"\uFFFD\"}"},
	{"a name used before it is defined", recordOf("R", `"E"`, `{"type":"enum","name":"E","symbols":["X"]}`), avroOf(0, 0), `{"a":"X","b":"X"}`},
	{"a name of no namespace, used within one", recordOf("R", recordOf("Top"), recordOf("n.In", `"Top"`)), nil, `{"a":{},"b":{"a":{}}}`},
	{"a symbol that is no identifier", `{"type":"enum","name":"E","symbols":["a-b","1"]}`, avroOf(1), `"1"`},
	{"a default of NaN", `{"type":"record","name":"R","fields":[{"name":"a","type":"int","default":NaN}]}`, avroOf(1), `{"a":1}`},

	{"the first record of a union", events, avroOf(0, 1), `{"$type":"Opened","a":1}`},
	{"the second", events, avroOf(1, 1), `{"$type":"shop.Closed","a":1}`},
	{"a union within an array within a map within a field", recordOf("R", `{"type":"map","values":{"type":"array","items":`+events+`}}`),
		avroOf(1, "k", 2, 1, 5, 0, 6, 0, 0), `{"a":{"k":[{"$type":"shop.Closed","a":5},{"$type":"Opened","a":6}]}}`},
	{"records with no fields", `["null",` + recordOf("On") + `,` + recordOf("Off") + `]`, avroOf(2), `{"$type":"Off"}`},
	{"a record of a union, used outside it", recordOf("R", events, `"Opened"`), avroOf(0, 1, 2), `{"a":{"$type":"Opened","a":1},"b":{"a":2}}`},
	{"a recursive union", recordOf("Node", `["Node",`+recordOf("Leaf")+`]`), avroOf(0, 1), `{"a":{"$type":"Node","a":{"$type":"Leaf"}}}`},
	{"a record beside a map", `[{"type":"map","values":"int"},` + recordOf("R", `"int"`) + `]`, avroOf(1, 1), `{"$type":"R","a":1}`},
	{"the only record of a union", `["null","long",` + recordOf("R", `"int"`) + `]`, avroOf(2, 1), `{"a":1}`},
	{"a record with a field called $type", `[` + recordOf("R") + `,{"type":"record","name":"S","fields":[{"name":"$type","type":"int"}]}]`, avroOf(1, 1), `{"$type":1}`},

	{"cut short", `"string"`, avroOf(5, []byte("ab")), "error: ends in the middle"},
	{"negative length", `"string"`, avroOf(-1), "error: ends in the middle"},
	{"left over", `"int"`, avroOf(1, 2), "error: 1 bytes are left over"},
	{"left over after zeros", `"int"`, avroOf(1, 0, 2), "error: 2 bytes are left over"},
	{"bad branch", `["null","int"]`, avroOf(2), "error: choice 2"},
	{"bad symbol", `{"type":"enum","name":"E","symbols":["A"]}`, avroOf(-1), "error: choice -1"},
	{"endless nulls", nulls, avroOf(math.MaxInt64), "error: would pass the limit"},
	{"the count with no opposite", nulls, avroOf(math.MinInt64, 0), "error: would pass the limit"},
	{"a schema that doubles", doubling(40), nil, "error: would pass the limit"},
	{"deep list", linkedList, []byte(strings.Repeat("\x02", 1<<20)), "error: nested more than 200"},
	{"huge decimal", money, []byte(strings.Repeat("\x7f", 1<<20)), "error: decimal of 1048576 bytes"},
	{"huge scale", logical("bytes", "big-decimal"), avroOf("\x01", math.MinInt32), "error: scale"},
}

func TestAvroBecomesPlainJSONWithinLimits(t *testing.T) {
	for _, c := range avroCases {
		t.Run(c.name, func(t *testing.T) {
			transcode, err := compileAvro([]source{{text: c.schema}})
			must(t, err)
			got, err := transcode.json(c.data)
			expect(t, got, err, c.want)
		})
	}
}

func FuzzAvroGivesJSONOrAnError(f *testing.F) {
	var transcoders []transcoder
	for i, c := range avroCases {
		transcode, err := compileAvro([]source{{text: c.schema}})
		must(f, err)
		transcoders = append(transcoders, transcode)
		f.Add(uint8(i), c.data[:min(len(c.data), 300)])
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		if out, err := transcoders[int(which)%len(transcoders)].json(data); err == nil {
			wellFormed(t, out)
		}
	})
}

func TestAvroNamesResolveAcrossReferences(t *testing.T) {
	sources := []source{
		{text: `{"type":"enum","name":"Kind","namespace":"a","symbols":["X"]}`},
		{text: `{"type":"record","name":"b.Part","fields":[{"name":"own","type":{"type":"enum","name":"Kind","symbols":["Y"]}},
			{"name":"again","type":"Kind"},{"name":"other","type":"a.Kind"}]}`},
		{text: `["a.Kind","b.Part"]`},
	}
	var cache avro.SchemaCache
	var schema *avro.Schema
	for _, s := range sources {
		var err error
		schema, err = cache.Parse(s.text)
		must(t, err)
	}
	data, err := schema.Encode(map[string]any{"own": "Y", "again": "Y", "other": "X"})
	must(t, err)
	transcode, err := compileAvro(sources)
	must(t, err)
	got, err := transcode.json(data)
	expect(t, got, err, `{"own":"Y","again":"Y","other":"X"}`)
}

func TestAvroDecimalKeepsItsScaleAcrossReferences(t *testing.T) {
	transcode, err := compileAvro([]source{
		{text: `{"type":"fixed","name":"a.Rate","size":1,"logicalType":"decimal","precision":2,"scale":1}`},
		{text: `{"type":"record","name":"a.Price","fields":[{"name":"net","type":` + money + `},{"name":"tax","type":"Rate"}]}`},
		{text: `{"type":"record","name":"Line","fields":[{"name":"price","type":"a.Price"},{"name":"discount","type":"a.Rate"}]}`},
	})
	must(t, err)
	got, err := transcode.json(avroOf("\x05", []byte{6, 7}))
	expect(t, got, err, `{"price":{"net":"0.05","tax":"0.6"},"discount":"0.7"}`)
}

func TestAvroReferencesMayEachDefineTheSameType(t *testing.T) {
	price := recordOf("shop.Price", `"int"`, `["null","Price"]`)
	read := func(second string) ([]byte, error) {
		transcode, err := compileAvro([]source{
			{text: recordOf("shop.Opened", price)}, {text: recordOf("shop.Closed", second)}, {text: `["shop.Opened","shop.Closed"]`},
		})
		if err != nil {
			return nil, err
		}
		return transcode.json(avroOf(1, 7, 0))
	}
	got, err := read(`{"type":"record","name":"Price","doc":"the same, in other words","fields":[
		{"name":"a","type":{"type":"int"}},{"name":"b","type":["null","shop.Price"]}]}`)
	expect(t, got, err, `{"$type":"shop.Closed","a":{"a":7,"b":null}}`)

	// Either definition would misread the other's data.
	got, err = read(recordOf("shop.Price", `["null","Price"]`, `"int"`))
	expect(t, got, err, `error: "shop.Price" is defined twice`)
}

func TestBadAvroSchemasAreRefusedWithTheReason(t *testing.T) {
	for schema, want := range map[string]string{
		`{`:                                      "unexpected end",
		`{"type":"array"}`:                       "where a type should be",
		`["null","Gone"]`:                        `"Gone" is not defined`,
		`{"type":"record","fields":[]}`:          "a record has no name",
		`{"type":"record","name":"R"}`:           "R has no fields",
		`{"type":"fixed","name":"F","size":-1}`:  "F has no size",
		`{"type":"enum","name":"E","symbols":1}`: "E has no list of symbols",
		strings.Replace(recordOf("R", `"int"`, `"int"`), `"b"`, `"a"`, 1): "that of another",
	} {
		_, err := compileAvro([]source{{text: schema}})
		expect(t, nil, err, "error: "+want)
	}
}

func TestAvroJSONEncodingGivesWhatTheBinaryDoes(t *testing.T) {
	transcode, err := compileAvro([]source{{text: recordOf("R", events, optional(money), logical("int", "date"),
		`{"type":"map","values":{"type":"array","items":["boolean","float","double","null"]}}`,
		`{"type":"enum","name":"E","symbols":["X","Y"]}`, `{"type":"fixed","name":"F","size":1}`, `["null","long","string"]`)}})
	must(t, err)
	const data = `{"a":{"shop.Closed":{"a":1}},"b":{"bytes":"\u0002ÿ"},"c":1,"d":{"k":[{"boolean":true},{"float":0.1},{"double":"NaN"},null],"e":[]},` +
		`"e":"Y","f":"ÿ","g":{"long":9007199254740993}}`
	for change, want := range map[[2]string]string{
		{}: `{"a":{"$type":"shop.Closed","a":1},"b":"7.67","c":"1970-01-02","d":{"e":[],"k":[true,0.1,"NaN",null]},"e":"Y","f":"/w==","g":9007199254740993}`,

		{`"Y"`, `"Z"`}:           "error: no value of type E",
		{`"c":1`, `"c":"1"`}:     "error: no value of type int",
		{`"c":1,`, ``}:           "error: no value of type R",
		{`"f":"ÿ"`, `"f":"ab"`}:  "error: no value of type F",
		{`shop.Closed`, `Other`}: "error: no value of type union",
	} {
		got, _, err := transcode(payload{data: []byte(strings.Replace(data, change[0], change[1], 1)), apicurio: true, avroJSON: true})
		expect(t, got, err, want)
	}
}

func FuzzAvroSchemasCompileOrFail(f *testing.F) {
	for _, c := range avroCases {
		if len(c.data) < 100 && len(c.schema) < 500 {
			f.Add(c.schema, c.data)
		}
	}
	f.Add(events, []byte(`{"Opened":{"a":1}}`))
	f.Fuzz(func(t *testing.T, schema string, data []byte) {
		transcode, err := compileAvro([]source{{text: schema}})
		if err != nil {
			return
		}
		for _, p := range []payload{{data: data}, {data: data, apicurio: true, avroJSON: true}} {
			if out, _, err := transcode(p); err == nil {
				wellFormed(t, out)
			}
		}
	})
}
