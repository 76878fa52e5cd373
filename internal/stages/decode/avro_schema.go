package decode

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/avro"
)

// avroKind is an Avro type together with its logical type, where that changes the JSON.
type avroKind uint8

const (
	avroNull avroKind = iota
	avroBoolean
	avroInteger
	avroFloat
	avroDouble
	avroString
	avroBytes
	avroRecord
	avroEnum
	avroArray
	avroMap
	avroUnion
	avroDecimal
	avroBigDecimal
	avroUUID
	avroDuration
	avroTime
)

// avroType is a schema in the form that avroReader walks.
type avroType struct {
	kind avroKind
	// parts are a record's fields, a union's branches, or the one type of an array's or map's items.
	parts []*avroType
	// names are, as JSON, an enum's symbols, or what precedes each field's value.
	names []string
	// fixed says that the bytes have this size, and no length before them.
	fixed bool
	size  int
	scale int
	clock clock
}

// clock says how a count since the epoch, or since midnight, is written.
type clock struct {
	unit   time.Duration
	layout string
}

const (
	day         = 24 * time.Hour
	timeLayout  = "15:04:05.999999"
	localLayout = "2006-01-02T15:04:05.999999999"
)

var avroClocks = map[string]clock{
	"int date":                    {day, time.DateOnly},
	"int time-millis":             {time.Millisecond, timeLayout},
	"long time-micros":            {time.Microsecond, timeLayout},
	"long timestamp-millis":       {time.Millisecond, time.RFC3339Nano},
	"long timestamp-micros":       {time.Microsecond, time.RFC3339Nano},
	"long timestamp-nanos":        {time.Nanosecond, time.RFC3339Nano},
	"long local-timestamp-millis": {time.Millisecond, localLayout},
	"long local-timestamp-micros": {time.Microsecond, localLayout},
	"long local-timestamp-nanos":  {time.Nanosecond, localLayout},
}

var avroKinds = map[string]avroKind{
	"null": avroNull, "boolean": avroBoolean, "int": avroInteger, "long": avroInteger, "float": avroFloat,
	"double": avroDouble, "string": avroString, "bytes": avroBytes, "fixed": avroBytes, "record": avroRecord,
	"error": avroRecord, "enum": avroEnum, "array": avroArray, "map": avroMap, "union": avroUnion,
}

// compileAvro compiles the last of the sources, each of which may use the names of those before it.
func compileAvro(sources []source) (transcoder, error) {
	var (
		cache  avro.SchemaCache
		schema *avro.Schema
		err    error
	)
	for _, s := range sources {
		// Registries hold names that the specification forbids, such as those with a hyphen.
		if schema, err = cache.Parse(lenient(s.text), avro.WithLaxNames(nil)); err != nil {
			return nil, err
		}
	}
	root, err := avroNames{}.compile(schema.Root(), "")
	if err != nil {
		return nil, err
	}
	return root.transcode, nil
}

// scaleProperty stands in for the decimal logical type, whose precision the parser would check.
const scaleProperty = "pushka.decimal.scale"

// lenient hides from the parser what reading does not need, and Java lets pass where the parser does not: defaults of
// the wrong type, aliases that clash, and a decimal's precision. Kafka Connect writes 64 beside a scale of 127.
func lenient(text string) string {
	var schema any
	if json.Unmarshal([]byte(text), &schema) != nil {
		return text
	}
	var strip func(node any)
	strip = func(node any) {
		switch node := node.(type) {
		case map[string]any:
			delete(node, "default")
			delete(node, "aliases")
			if node["logicalType"] == "decimal" {
				delete(node, "logicalType")
				if node[scaleProperty] = node["scale"]; node["scale"] == nil {
					node[scaleProperty] = 0
				}
			}
			for _, child := range node {
				strip(child)
			}
		case []any:
			for _, child := range node {
				strip(child)
			}
		}
	}
	strip(schema)
	stripped, _ := json.Marshal(schema) // what was just parsed can be written
	return string(stripped)
}

// avroNames holds the named types met so far, by full name.
type avroNames map[string]*avroType

func (names avroNames) compile(node *avro.SchemaNode, namespace string) (*avroType, error) {
	kind, ok := avroKinds[node.Type]
	if !ok {
		return names.find(node.Type, namespace)
	}
	t := &avroType{kind: kind, fixed: node.Type == "fixed", size: node.Size}
	if kind == avroRecord || kind == avroEnum || t.fixed {
		full := node.Name
		if !strings.Contains(full, ".") {
			full = node.Namespace + "." + full
		}
		names[strings.TrimPrefix(full, ".")] = t
		namespace = full[:strings.LastIndex(full, ".")]
	}
	t.applyLogicalType(node)
	for _, part := range t.describe(node) {
		compiled, err := names.compile(part, namespace)
		if err != nil {
			return nil, err
		}
		t.parts = append(t.parts, compiled)
	}
	return t, nil
}

func (names avroNames) find(name, namespace string) (*avroType, error) {
	if t := names[namespace+"."+name]; t != nil && !strings.Contains(name, ".") {
		return t, nil
	}
	if t := names[strings.TrimPrefix(name, ".")]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("type %q is not defined", name)
}

// describe fills in the type's names, and returns the schemas of its parts.
func (t *avroType) describe(node *avro.SchemaNode) (parts []*avro.SchemaNode) {
	switch t.kind {
	case avroRecord:
		for i := range node.Fields {
			t.names = append(t.names, quoted(node.Fields[i].Name)+":")
			parts = append(parts, &node.Fields[i].Type)
		}
	case avroEnum:
		for _, symbol := range node.Symbols {
			t.names = append(t.names, quoted(symbol))
		}
	case avroUnion:
		for i := range node.Branches {
			parts = append(parts, &node.Branches[i])
		}
	case avroArray:
		parts = append(parts, node.Items)
	case avroMap:
		parts = append(parts, node.Values)
	}
	return parts
}

// applyLogicalType ignores one that is unknown or on the wrong type, as the specification asks.
func (t *avroType) applyLogicalType(node *avro.SchemaNode) {
	clock, isTime := avroClocks[node.Type+" "+node.LogicalType]
	scale, isDecimal := node.Props[scaleProperty].(int64)
	switch logical := node.LogicalType; {
	case isTime:
		t.kind, t.clock = avroTime, clock
	case isDecimal && t.kind == avroBytes:
		t.kind, t.scale = avroDecimal, int(scale)
	case logical == "big-decimal" && node.Type == "bytes":
		t.kind = avroBigDecimal
	case logical == "uuid" && t.fixed && t.size == 16:
		t.kind = avroUUID
	case logical == "duration" && t.fixed && t.size == 12:
		t.kind = avroDuration
	}
}
