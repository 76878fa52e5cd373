// Package decode turns a record's key or value into JSON: from text, from JSON, or from Avro, Protobuf
// and JSON Schema as the serializers of Confluent's and Apicurio's schema registries write them.
package decode

import (
	"context"
	"unicode/utf8"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/rawjson"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Part is the key or the value of a record.
type Part uint8

// The parts of a record.
const (
	Key Part = iota
	Value
)

func (p Part) of(r *record.Record) []byte {
	if p == Key {
		return r.Key
	}
	return r.Value
}

// Func decodes a part that is not null. The JSON may share the record's memory, and the schema is nil unless
// a registry gave one. An error means that the part can never be decoded, unless ctx has ended.
type Func func(ctx context.Context, r *record.Record) (json []byte, schema *record.Schema, err error)

// For returns the decoder of a part in a format, or nil where bytes stay as they are. Only schema_registry
// needs the registry.
func For(format string, part Part, registry *Registry) Func {
	switch format {
	case config.DecodeString:
		return withoutSchema(part, decodeString)
	case config.DecodeJSON:
		return withoutSchema(part, decodeJSON)
	case config.DecodeRegistry:
		return (&registryDecoder{registry: registry, part: part}).decode
	}
	return nil
}

func withoutSchema(part Part, decode func([]byte) ([]byte, error)) Func {
	return func(_ context.Context, r *record.Record) ([]byte, *record.Schema, error) {
		json, err := decode(part.of(r))
		return json, nil, err
	}
}

func decodeString(data []byte) ([]byte, error) {
	if !utf8.Valid(data) {
		return nil, rawjson.ErrNotUTF8
	}
	return rawjson.AppendString(make([]byte, 0, len(data)+len(data)/4+2), data), nil
}
