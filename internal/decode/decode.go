// Package decode turns a record's key or value into JSON: from text, from JSON, or from Avro, Protobuf
// and JSON Schema in the wire format of Confluent's schema registry.
package decode

import (
	"context"
	"fmt"
	"unicode/utf8"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// Func decodes bytes that are not null. The result may share their memory. An error means that they
// can never be decoded, unless ctx has ended.
type Func func(ctx context.Context, data []byte) ([]byte, error)

// For returns the decoder of a format, or nil where bytes stay as they are.
func For(format string) Func {
	switch format {
	case config.DecodeString:
		return decodeString
	case config.DecodeJSON:
		return func(_ context.Context, data []byte) ([]byte, error) { return data, checkJSON(data) }
	}
	return nil
}

func decodeString(_ context.Context, data []byte) ([]byte, error) {
	if !utf8.Valid(data) {
		return nil, errNotUTF8
	}
	return appendString(make([]byte, 0, len(data)+2), data), nil
}

// Limits on what one record may become. Schemas supply field names, defaults and items that take no
// bytes, so without them a few bytes could stand for any amount of JSON.
const (
	maxDepth = 200
	// The JSON may take freeOutput bytes, plus maxGrowth for each byte of input, up to maxOutput.
	freeOutput = 64 << 10
	maxGrowth  = 100
	maxOutput  = 32 << 20
)

var errTooDeep = fmt.Errorf("it is nested more than %d deep", maxDepth)
