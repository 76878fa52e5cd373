package publish

import (
	"errors"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// A PublishRequest is read in place. The generated code would copy each key and value, and build all of a request's
// records before they could be counted. These are the tags of publisher.proto; any other field is passed over.
const (
	varint, delimited = uint64(protowire.VarintType), uint64(protowire.BytesType)

	requestTopic    = 1<<3 | delimited
	requestRecord   = 2<<3 | delimited
	recordKey       = 1<<3 | delimited
	recordValue     = 2<<3 | delimited
	recordTombstone = 3<<3 | varint
	recordHeader    = 4<<3 | delimited
	recordTimestamp = 5<<3 | varint
	headerKey       = 1<<3 | delimited
	headerValue     = 2<<3 | delimited
)

var errNotProtobuf = errors.New("it is cut short or is not Protobuf")

// fields steps through a message. Empty bytes are never nil, so they do not pass for a null.
type fields struct {
	rest []byte
	// tag is the current field's, and either number or bytes is its value.
	tag, number uint64
	bytes       []byte
	err         error
}

func (f *fields) next() bool {
	if len(f.rest) == 0 {
		return false
	}
	number, kind, size := protowire.ConsumeTag(f.rest)
	if size >= 0 {
		f.tag, f.rest = protowire.EncodeTag(number, kind), f.rest[size:]
		switch kind {
		case protowire.BytesType:
			f.bytes, size = protowire.ConsumeBytes(f.rest)
		case protowire.VarintType:
			f.number, size = protowire.ConsumeVarint(f.rest)
		default:
			size = protowire.ConsumeFieldValue(number, kind, f.rest)
		}
	}
	if size < 0 || number > protowire.MaxValidNumber {
		f.err = errNotProtobuf
		return false
	}
	f.rest = f.rest[size:]
	return true
}

// splitRequest returns a request's topic, and its records still encoded.
func splitRequest(request []byte) (topic string, records [][]byte, err error) {
	f := fields{rest: request}
	for f.next() {
		switch f.tag {
		case requestTopic:
			topic = string(f.bytes)
		case requestRecord:
			if len(records) == maxRecords {
				return "", nil, errTooMany
			}
			records = append(records, f.bytes)
		}
	}
	if f.err != nil {
		return "", nil, invalid.errorf("the request: %w", f.err)
	}
	return topic, records, nil
}

// readRecords returns records that point into the encoded ones.
func readRecords(encoded [][]byte) ([]producer.Record, error) {
	if len(encoded) == 0 {
		// Some clients drop a misspelt field in silence, and that must not look like success.
		return nil, invalid.errorf("the request has no records")
	}
	records := make([]producer.Record, len(encoded))
	spare := make([]record.Header, 0, len(records))
	for i := range records {
		r := &records[i]
		r.Headers = spare
		if err := readRecord(r, encoded[i]); err != nil {
			return nil, invalid.errorf("record %d: %w", i, err)
		}
		spare = r.Headers[len(r.Headers):]
	}
	return records, nil
}

func readRecord(r *producer.Record, encoded []byte) error {
	tombstone := false
	f := fields{rest: encoded}
	for f.next() {
		switch f.tag {
		case recordKey:
			r.Key = f.bytes
		case recordValue:
			r.Value = f.bytes
		case recordTombstone:
			r.Value, tombstone = nil, f.number != 0
		case recordTimestamp:
			r.TimestampMs = int64(f.number)
		case recordHeader:
			header, err := readHeader(f.bytes)
			if err != nil {
				return err
			}
			r.Headers = append(r.Headers, header)
		}
	}
	if f.err == nil && r.Value == nil && !tombstone {
		return errors.New("set value, or tombstone to true")
	}
	return f.err
}

func readHeader(encoded []byte) (h record.Header, err error) {
	f := fields{rest: encoded}
	for f.next() {
		switch f.tag {
		case headerKey:
			if !utf8.Valid(f.bytes) {
				return h, errors.New("a header's name is not UTF-8")
			}
			h.Key = string(f.bytes)
		case headerValue:
			h.Value = f.bytes
		}
	}
	return h, f.err
}
