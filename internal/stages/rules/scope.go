package rules

import (
	"slices"
	"time"
	"unsafe"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/tidwall/gjson"

	"github.com/pushka-sidecar/pushka/internal/record"
)

const (
	varTopic     = "topic"
	varPartition = "partition"
	varOffset    = "offset"
	varKey       = "key"
	varValue     = "value"
	varHeaders   = "headers"
	varSize      = "size"
	varAge       = "age"
)

// Scope presents one record at a time to expressions, and computes a variable only when one reads it.
// It belongs to one goroutine.
type Scope struct {
	// KeyJSON and ValueJSON are the record's decoded parts, which must be valid JSON. Where one is nil,
	// expressions see the record's own bytes as text.
	KeyJSON, ValueJSON []byte
	// KeySchema and ValueSchema are what those were decoded with, or nil.
	KeySchema, ValueSchema *record.Schema
	// KeyFailed and ValueFailed say that the part did not decode, so that reading it or its schema is an error.
	KeyFailed, ValueFailed bool

	record     *record.Record
	now        time.Time
	key, value ref.Val
	headers    lazyMap
}

// Reset turns the scope to another record.
func (s *Scope) Reset(r *record.Record, now time.Time) {
	*s = Scope{record: r, now: now, headers: lazyMap{entries: (*headers)(r)}}
}

// ResolveName implements cel.Activation.
func (s *Scope) ResolveName(name string) (any, bool) {
	r := s.record
	switch name {
	case varHeaders:
		return &s.headers, true
	case varValue:
		if s.value == nil {
			s.value = part(r.Value, s.ValueJSON)
		}
		return s.value, !s.ValueFailed
	case varKey:
		if s.key == nil {
			s.key = part(r.Key, s.KeyJSON)
		}
		return s.key, !s.KeyFailed
	case varTopic:
		return types.String(r.Topic), true
	case varPartition:
		return types.Int(r.Partition), true
	case varOffset:
		return types.Int(r.Offset), true
	case varSize:
		return types.Int(len(r.Key) + len(r.Value)), true
	case varAge:
		return types.Duration{Duration: r.Age(s.now)}, true
	}
	return s.resolveSchema(name)
}

// bytes bounds the size of every string, list and map that an expression can read.
func (s *Scope) bytes() int {
	r := s.record
	n := len(r.Topic) + max(len(r.Key), len(s.KeyJSON)) + max(len(r.Value), len(s.ValueJSON))
	n += s.KeySchema.TextSize() + s.ValueSchema.TextSize()
	for _, h := range r.Headers {
		n += 1 + len(h.Key) + len(h.Value)
	}
	return n
}

// Parent implements cel.Activation.
func (*Scope) Parent() cel.Activation { return nil }

func part(raw, decoded []byte) ref.Val {
	switch {
	case decoded != nil:
		return fromJSON(gjson.Parse(text(decoded)))
	case raw == nil:
		return types.NullValue
	}
	return types.String(text(raw))
}

// text saves a copy, which is safe because a record's bytes never change.
func text(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) } //nolint:gosec // see above

// headers presents a record's headers as entries. A null value reads as empty.
type headers record.Record

func (h *headers) find(name string) (ref.Val, bool) {
	for _, header := range slices.Backward(h.Headers) {
		if header.Key == name {
			return types.String(text(header.Value)), true
		}
	}
	return nil, false
}

func (h *headers) all() map[ref.Val]ref.Val {
	all := make(map[ref.Val]ref.Val, len(h.Headers))
	for _, header := range h.Headers {
		all[types.String(header.Key)] = types.String(text(header.Value))
	}
	return all
}
