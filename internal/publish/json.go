package publish

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/segmentio/asm/base64"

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
	err := p.object(func(name []byte) error {
		if string(name) != "records" || len(p.records) > 0 {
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

// parser is written on a tokenizer because unmarshalling would take longer than producing does. Its base64
// library is five times as fast as the standard one.
type parser struct {
	data    []byte
	d       jsontext.Decoder
	records []producer.Record
	// decoded and headers are shared by all the records, to spare an allocation for each.
	decoded []byte
	headers []record.Header
}

func (p *parser) reset(data []byte) {
	p.data = data
	// A decoder reads a bytes.Buffer in place. What is inside a value is the publisher's business.
	p.d.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	p.records, p.headers = p.records[:0], p.headers[:0]
	// The text is longer than all that it encodes. The extra byte keeps an empty value from being nil.
	p.decoded = slices.Grow(p.decoded[:0], len(data)+1)
}

func (p *parser) record(r *producer.Record) error {
	var keyField, valueField []byte
	err := p.object(func(name []byte) (err error) {
		switch string(name) {
		case "key", "key_text":
			r.Key, err = p.content(name, &keyField)
		case "value", "value_text":
			r.Value, err = p.content(name, &valueField)
		case "headers":
			first := len(p.headers)
			err = p.array(p.header)
			r.Headers = p.headers[first:len(p.headers):len(p.headers)]
		case "timestamp_ms":
			r.TimestampMs, err = p.integer()
		default:
			err = errors.New("a record has only key or key_text, value or value_text, headers and timestamp_ms")
		}
		return inField(name, err)
	})
	if err == nil && valueField == nil {
		return errors.New(`"value" is missing; give it or "value_text", and for a tombstone, give null`)
	}
	return err
}

func (p *parser) header() error {
	var h record.Header
	var valueField []byte
	hasKey := false
	err := p.object(func(name []byte) (err error) {
		switch string(name) {
		case "key":
			var key []byte
			key, err = p.text()
			h.Key, hasKey = string(key), true
		case "value", "value_text":
			h.Value, err = p.content(name, &valueField)
		default:
			err = errors.New("a header has only key, and value or value_text")
		}
		return inField(name, err)
	})
	if err == nil && !hasKey {
		return errors.New(`a header's "key" is missing`)
	}
	p.headers = append(p.headers, h)
	return err
}

func inField(name []byte, err error) error {
	if err != nil {
		return fmt.Errorf("%.50q: %w", name, err)
	}
	return nil
}

// value returns the next value's JSON as a part of data, since the decoder's own lasts only until its next call.
func (p *parser) value() (jsontext.Value, error) {
	value, err := p.d.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(p.d.InputOffset())
	return p.data[end-len(value) : end : end], nil
}

// unquote returns the text of a JSON string. It allocates only if there are escapes.
func unquote(quoted []byte) ([]byte, error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], nil
	}
	return jsontext.AppendUnquote(nil, quoted)
}

func (p *parser) text() ([]byte, error) {
	value, err := p.value()
	if err != nil {
		return nil, err
	}
	if value[0] != '"' {
		return nil, errors.New("expected a string")
	}
	return unquote(value)
}

func (p *parser) integer() (int64, error) {
	value, err := p.value()
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		return 0, errors.New("expected a whole number of at most 64 bits")
	}
	return n, nil
}

// content reads a key or a value in the form that its field's name says. given is the field that has been read for
// it, if any.
func (p *parser) content(name []byte, given *[]byte) ([]byte, error) {
	if *given != nil && !bytes.Equal(*given, name) {
		return nil, fmt.Errorf("%q is there too; give one of the two", *given)
	}
	*given = name
	if bytes.HasSuffix(name, []byte("_text")) && p.d.PeekKind() != jsontext.KindNull {
		return p.text()
	}
	return p.bytes()
}

// bytes reads null, base64, or an object or array that stands for its own text.
func (p *parser) bytes() ([]byte, error) {
	value, err := p.value()
	if err != nil {
		return nil, err
	}
	switch value[0] {
	case 'n':
		return nil, nil
	case '{', '[':
		return value, nil
	case '"':
		return p.base64(value)
	default:
		return nil, errors.New("expected a base64 string, an object, an array or null")
	}
}

func (p *parser) base64(quoted []byte) ([]byte, error) {
	text, err := unquote(quoted)
	if err != nil {
		return nil, err
	}
	free := p.decoded[len(p.decoded):cap(p.decoded)]
	n, err := base64.StdEncoding.Decode(free, text)
	if err != nil {
		return nil, fmt.Errorf("a string must be standard base64, with padding; for text, use key_text or value_text: %w", err)
	}
	p.decoded = p.decoded[:len(p.decoded)+n]
	return free[:n:n], nil
}

// object calls field to read the value of each name.
func (p *parser) object(field func(name []byte) error) error {
	token, err := p.d.ReadToken()
	if errors.Is(err, io.EOF) || err == nil && token.Kind() != jsontext.KindBeginObject {
		return errors.New("expected a JSON object")
	}
	for err == nil && p.d.PeekKind() != jsontext.KindEndObject {
		var name []byte
		if name, err = p.text(); err == nil {
			err = field(name)
		}
	}
	if err == nil {
		_, err = p.d.ReadToken()
	}
	return err
}

// array calls element to read each one. Null has none.
func (p *parser) array(element func() error) error {
	token, err := p.d.ReadToken()
	switch {
	case err != nil, token.Kind() == jsontext.KindNull:
		return err
	case token.Kind() != jsontext.KindBeginArray:
		return errors.New("expected a JSON array")
	}
	for p.d.PeekKind() != jsontext.KindEndArray {
		if err := element(); err != nil {
			return err
		}
	}
	_, err = p.d.ReadToken()
	return err
}

// end refuses a second document, whose records would otherwise be dropped in silence.
func (p *parser) end() error {
	if _, err := p.d.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after the JSON object")
	}
	return nil
}
