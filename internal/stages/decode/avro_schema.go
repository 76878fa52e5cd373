package decode

import (
	"slices"
	"time"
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
	// name is the full name of a record, enum or fixed, and otherwise the kind's, such as "long".
	name string
	// parts are a record's fields, a union's branches, or the one type of an array's or map's items.
	parts []*avroType
	// names are, as JSON, an enum's symbols, or what precedes each field's value.
	names []string
	// tags are, for each branch of a union, the JSON that begins a record there to say which it is, or are empty.
	tags []string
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
	"error": avroRecord, "enum": avroEnum, "array": avroArray, "map": avroMap,
}

// typeLabel precedes a record's name. The specification allows no field such a name.
const typeLabel = `"$type":`

// tagBranches names the records of a union in which more than one branch becomes a JSON object.
func (t *avroType) tagBranches() {
	objects := 0
	for _, branch := range t.parts {
		if branch.kind == avroRecord || branch.kind == avroMap || branch.kind == avroDuration {
			objects++
		}
	}
	t.tags = make([]string, len(t.parts))
	for i, branch := range t.parts {
		if objects > 1 && branch.kind == avroRecord && !slices.Contains(branch.names, typeLabel) {
			t.tags[i] = typeLabel + quoted(branch.name) + ","
		}
	}
}

func (t *avroType) isNamed() bool { return t.kind == avroRecord || t.kind == avroEnum || t.fixed }

// readsLike reports whether two types give the same JSON. It takes named parts to be the same if their names are.
func (t *avroType) readsLike(other *avroType) bool {
	return t.kind == other.kind && t.name == other.name && t.size == other.size && t.scale == other.scale && t.clock == other.clock &&
		slices.Equal(t.names, other.names) &&
		slices.EqualFunc(t.parts, other.parts, func(a, b *avroType) bool { return a.isNamed() && a.name == b.name || a.readsLike(b) })
}

// applyLogicalType ignores one that is unknown or on the wrong type, as the specification asks.
func (t *avroType) applyLogicalType(base string, node map[string]any) {
	logical, _ := node["logicalType"].(string)
	clock, isTime := avroClocks[base+" "+logical]
	scale, hasScale := wholeNumber(node["scale"])
	switch {
	case isTime:
		t.kind, t.clock = avroTime, clock
	// The precision is not checked, because Kafka Connect writes 64 beside a scale of 127.
	case logical == "decimal" && t.kind == avroBytes && (hasScale || node["scale"] == nil):
		t.kind, t.scale = avroDecimal, scale
	case logical == "big-decimal" && base == "bytes":
		t.kind = avroBigDecimal
	case logical == "uuid" && t.fixed && t.size == 16:
		t.kind = avroUUID
	case logical == "duration" && t.fixed && t.size == 12:
		t.kind = avroDuration
	}
}
