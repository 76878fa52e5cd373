// Package httpwire owns the way in which a record's key and headers are written into HTTP headers, both
// for delivery and for publishing.
package httpwire

import (
	"encoding/base64"
	"unicode/utf8"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// The names of the HTTP headers that describe a record.
const (
	Subscription = "Pushka-Subscription"
	Topic        = "Pushka-Topic"
	Partition    = "Pushka-Partition"
	Offset       = "Pushka-Offset"
	Timestamp    = "Pushka-Timestamp"
	Attempt      = "Pushka-Attempt"
	Redriven     = "Pushka-Redriven"
	Key          = "Pushka-Key"
	KeyBase64    = "Pushka-Key-Base64"
	Tombstone    = "Pushka-Tombstone"
	Headers      = "Pushka-Headers"
	Truncated    = "Pushka-Truncated"
	// Permanent is the app's: on a failure it says that no other attempt can succeed.
	Permanent = "Pushka-Permanent"
)

// SchemaHeaders are the names of the HTTP headers that describe the schema of a decoded key or value.
type SchemaHeaders struct{ Name, ID, GUID string }

// The headers for each part of a record.
var (
	KeySchema   = SchemaHeaders{"Pushka-Key-Schema-Name", "Pushka-Key-Schema-Id", "Pushka-Key-Schema-Guid"}
	ValueSchema = SchemaHeaders{"Pushka-Value-Schema-Name", "Pushka-Value-Schema-Id", "Pushka-Value-Schema-Guid"}
)

// AppendKey appends a key that is not null, and returns the name of the header for that form.
func AppendKey(b, key []byte) (value []byte, name string) {
	if utf8.Valid(key) {
		return AppendEscaped(b, key), Key
	}
	return base64.StdEncoding.AppendEncode(b, key), KeyBase64
}

// KeySize is the number of bytes that AppendKey adds.
func KeySize(key []byte) int {
	if utf8.Valid(key) {
		return escapedSize(key)
	}
	return base64.StdEncoding.EncodedLen(len(key))
}

// AppendHeaders appends Kafka headers as one query string. A null value has no "=".
func AppendHeaders(b []byte, headers []record.Header) []byte {
	for i, h := range headers {
		if i > 0 {
			b = append(b, '&')
		}
		b = AppendEscaped(b, h.Key)
		if h.Value != nil {
			b = AppendEscaped(append(b, '='), h.Value)
		}
	}
	return b
}

// HeaderSize is at least the number of bytes that h adds in AppendHeaders, and at most two more.
func HeaderSize(h record.Header) int {
	return escapedSize(h.Key) + escapedSize(h.Value) + len("=&")
}

// AppendEscaped percent-encodes all but RFC 3986's unreserved characters. It never writes "+", so form
// decoders and URI decoders agree on the result.
func AppendEscaped[T string | []byte](b []byte, data T) []byte {
	const hex = "0123456789ABCDEF"
	for i := range len(data) {
		if c := data[i]; unreserved(c) {
			b = append(b, c)
		} else {
			b = append(b, '%', hex[c>>4], hex[c&15])
		}
	}
	return b
}

func escapedSize[T string | []byte](data T) int {
	size := len(data)
	for i := range len(data) {
		if !unreserved(data[i]) {
			size += 2
		}
	}
	return size
}

func unreserved(c byte) bool {
	return (c|0x20)-'a' < 26 || c-'0' < 10 || c == '-' || c == '.' || c == '_' || c == '~'
}
