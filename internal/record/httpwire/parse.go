package httpwire

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// ParseKey reads what AppendKey wrote. It returns nil if neither of the key's headers is there.
func ParseKey(header http.Header) ([]byte, error) {
	escaped, encoded := header.Values(Key), header.Values(KeyBase64)
	switch {
	case len(escaped)+len(encoded) > 1:
		return nil, fmt.Errorf("there is more than one %s or %s header", Key, KeyBase64)
	case len(escaped) == 1:
		key, err := url.PathUnescape(escaped[0])
		if err != nil {
			return nil, fmt.Errorf("%s must be percent-encoded: %w", Key, err)
		}
		return []byte(key), nil
	case len(encoded) == 1:
		key, err := base64.StdEncoding.DecodeString(encoded[0])
		if err != nil {
			return nil, fmt.Errorf("%s must be standard base64: %w", KeyBase64, err)
		}
		return key, nil
	default:
		return nil, nil
	}
}

// ParseHeaders reads what AppendHeaders wrote. It also takes "+" for a space, as form encoders write it.
func ParseHeaders(query string) ([]record.Header, error) {
	if query == "" {
		return nil, nil
	}
	var headers []record.Header
	for pair := range strings.SplitSeq(query, "&") {
		name, value, hasValue := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		if err := cmp.Or(nameErr, valueErr); err != nil {
			return nil, fmt.Errorf("%s must be a query string: %w", Headers, err)
		}
		h := record.Header{Key: name}
		if hasValue {
			h.Value = []byte(value)
		}
		headers = append(headers, h)
	}
	return headers, nil
}
