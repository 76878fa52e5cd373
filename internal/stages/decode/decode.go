// Package decode turns a record's key or value into JSON: from text, from JSON, or from Avro, Protobuf
// and JSON Schema in the wire format of Confluent's schema registry.
package decode

import (
	"context"
	"unicode/utf8"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/rawjson"
)

// Func decodes bytes that are not null. The result may share their memory. An error means that they
// can never be decoded, unless ctx has ended.
type Func func(ctx context.Context, data []byte) ([]byte, error)

// For returns the decoder of a format, or nil where bytes stay as they are. Only schema_registry
// needs the registry.
func For(format string, registry *Registry) Func {
	switch format {
	case config.DecodeString:
		return decodeString
	case config.DecodeJSON:
		return func(_ context.Context, data []byte) ([]byte, error) { return data, checkJSON(data) }
	case config.DecodeRegistry:
		return registry.decoder()
	}
	return nil
}

func decodeString(_ context.Context, data []byte) ([]byte, error) {
	if !utf8.Valid(data) {
		return nil, rawjson.ErrNotUTF8
	}
	return rawjson.AppendString(make([]byte, 0, len(data)+len(data)/4+2), data), nil
}
