package publish

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-faster/jx"

	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// parseRecord reads one record in the form that a batch's records have. The result shares data.
func parseRecord(data []byte) (producer.Record, error) {
	var r producer.Record
	p := new(parser)
	p.reset(data)
	if err := p.record(&r); err != nil {
		return r, err
	}
	return r, p.end()
}

// batch reads {"records": […]}. The records share data, and last until the parser's next use.
func (p *parser) batch(data []byte) ([]producer.Record, error) {
	p.reset(data)
	err := p.object(func(name string) error {
		if name != "records" || len(p.records) > 0 {
			return fmt.Errorf(`unexpected field %.50q; a batch has only "records"`, name)
		}
		return p.array(func() error {
			i := len(p.records)
			if i == maxRecords {
				return errTooMany
			}
			p.records = append(p.records, producer.Record{})
			if err := p.record(&p.records[i]); err != nil {
				return fmt.Errorf("record %d: %w", i, err)
			}
			return nil
		})
	})
	switch {
	case err != nil:
		return nil, err
	case len(p.records) == 0:
		return nil, errors.New(`there are no records; send {"records": […]}`)
	}
	return p.records, p.end()
}

// parser is written on a tokenizer because encoding/json would take longer than producing does.
type parser struct {
	d       jx.Decoder
	records []producer.Record
	// decoded and headers are shared by all the records, to spare an allocation for each.
	decoded []byte
	headers []record.Header
}

func (p *parser) reset(data []byte) {
	p.d.ResetBytes(data)
	p.records, p.headers = p.records[:0], p.headers[:0]
	// The text is longer than all that it encodes. The extra byte keeps an empty value from being nil.
	p.decoded = slices.Grow(p.decoded[:0], len(data)+1)
}

func (p *parser) record(r *producer.Record) error {
	hasValue := false
	err := p.object(func(name string) (err error) {
		switch name {
		case "key":
			r.Key, err = p.bytes()
		case "value":
			r.Value, err = p.bytes()
			hasValue = true
		case "headers":
			first := len(p.headers)
			err = p.array(p.header)
			r.Headers = p.headers[first:len(p.headers):len(p.headers)]
		case "timestamp_ms":
			r.TimestampMs, err = p.d.Int64()
		default:
			err = errors.New("a record has only key, value, headers and timestamp_ms")
		}
		return inField(name, err)
	})
	if err == nil && !hasValue {
		return errors.New(`"value" is missing; for a tombstone, give null`)
	}
	return err
}

func (p *parser) header() error {
	var h record.Header
	hasKey := false
	err := p.object(func(name string) (err error) {
		switch name {
		case "key":
			h.Key, err = p.d.Str()
			hasKey = true
		case "value":
			h.Value, err = p.bytes()
		default:
			err = errors.New("a header has only key and value")
		}
		return inField(name, err)
	})
	if err == nil && !hasKey {
		return errors.New(`a header's "key" is missing`)
	}
	p.headers = append(p.headers, h)
	return err
}

func inField(name string, err error) error {
	if err != nil {
		return fmt.Errorf("%.50q: %w", name, err)
	}
	return nil
}

// bytes reads null, base64, or an object or array that stands for its own text.
func (p *parser) bytes() ([]byte, error) {
	switch p.d.Next() {
	case jx.Null:
		return nil, p.d.Null()
	case jx.Object, jx.Array:
		return p.d.Raw()
	case jx.String:
		start := len(p.decoded)
		var err error
		if p.decoded, err = p.d.Base64Append(p.decoded); err != nil {
			return nil, fmt.Errorf("a string must be standard base64, with padding: %w", err)
		}
		return p.decoded[start:len(p.decoded):len(p.decoded)], nil
	default:
		return nil, errors.New("expected a base64 string, an object, an array or null")
	}
}

// object calls field to read the value of each name.
func (p *parser) object(field func(name string) error) error {
	if p.d.Next() != jx.Object {
		return errors.New("expected a JSON object")
	}
	fields, err := p.d.ObjIter()
	for err == nil && fields.Next() {
		err = field(fieldName(fields.Key()))
	}
	return cmp.Or(err, fields.Err())
}

// fieldName allocates only for a name that is a mistake.
func fieldName(name []byte) string {
	for _, known := range [...]string{"key", "value", "headers", "timestamp_ms"} {
		if string(name) == known {
			return known
		}
	}
	return string(name)
}

// array calls element to read each one. Null has none.
func (p *parser) array(element func() error) error {
	switch p.d.Next() {
	case jx.Null:
		return p.d.Null()
	case jx.Array:
		elements, err := p.d.ArrIter()
		for err == nil && elements.Next() {
			err = element()
		}
		return cmp.Or(err, elements.Err())
	default:
		return errors.New("expected a JSON array")
	}
}

// end refuses a second document, whose records would otherwise be dropped in silence.
func (p *parser) end() error {
	if !errors.Is(p.d.Skip(), io.EOF) {
		return errors.New("there is more after the JSON object")
	}
	return nil
}
