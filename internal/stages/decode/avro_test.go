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

	{"cut short", `"string"`, avroOf(5, []byte("ab")), "error: ends in the middle"},
	{"negative length", `"string"`, avroOf(-1), "error: ends in the middle"},
	{"left over", `"int"`, avroOf(1, 2), "error: 1 bytes are left over"},
	{"bad text", `"string"`, avroOf("\xff"), "error: not UTF-8"},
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
			got, err := transcode(c.data)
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
		if out, err := transcoders[int(which)%len(transcoders)](data); err == nil {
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
	got, err := transcode(data)
	expect(t, got, err, `{"own":"Y","again":"Y","other":"X"}`)
}

func TestAvroDecimalKeepsItsScaleAcrossReferences(t *testing.T) {
	transcode, err := compileAvro([]source{
		{text: `{"type":"fixed","name":"a.Rate","size":1,"logicalType":"decimal","precision":2,"scale":1}`},
		{text: `{"type":"record","name":"a.Price","fields":[{"name":"net","type":` + money + `},{"name":"tax","type":"Rate"}]}`},
		{text: `{"type":"record","name":"Line","fields":[{"name":"price","type":"a.Price"},{"name":"discount","type":"a.Rate"}]}`},
	})
	must(t, err)
	got, err := transcode(avroOf("\x05", []byte{6, 7}))
	expect(t, got, err, `{"price":{"net":"0.05","tax":"0.6"},"discount":"0.7"}`)
}
