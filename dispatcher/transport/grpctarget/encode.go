package grpctarget

import (
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/record/traceheader"
)

// Tags from handler.proto; each fits in one byte. The three kinds of request share theirs, so one
// encoder serves every mode.
const (
	varintType = byte(protowire.VarintType)
	bytesType  = byte(protowire.BytesType)

	tagSubscription = 1<<3 | bytesType
	tagRecord       = 2<<3 | bytesType

	tagDeliveryID = 1<<3 | varintType
	tagTopic      = 2<<3 | bytesType
	tagPartition  = 3<<3 | varintType
	tagOffset     = 4<<3 | varintType
	tagKey        = 5<<3 | bytesType
	tagValue      = 6<<3 | bytesType
	tagHeader     = 7<<3 | bytesType
	tagTimestamp  = 8<<3 | varintType
	tagAttempt    = 9<<3 | varintType
	tagRedriven   = 12<<3 | varintType

	tagKeySchema   = 10<<3 | bytesType
	tagValueSchema = 11<<3 | bytesType
	tagSchemaName  = 1<<3 | bytesType
	tagSchemaID    = 2<<3 | varintType
	tagSchemaGUID  = 3<<3 | bytesType

	tagHeaderKey   = 1<<3 | bytesType
	tagHeaderValue = 2<<3 | bytesType
)

// Upper bounds on what fields add to their content: a tag and a varint.
const (
	numberBound = 1 + 10
	prefixBound = 1 + 5
	boolBound   = 1 + 1
	headerBound = 3 * prefixBound
	recordBound = 5*numberBound + boolBound + 5*prefixBound + headerBound + len(traceheader.Parent) + traceheader.ParentSize
)

// sizeBound is at least the size of a request that holds r, less the subscription's name.
func sizeBound(r *record.Record) int {
	key, _ := r.AppKey()
	value, _ := r.AppValue()
	keySchema, valueSchema := r.Schemas()
	size := recordBound + len(r.Topic) + len(key) + len(value) + schemaSize(keySchema) + schemaSize(valueSchema)
	for _, h := range r.Headers {
		// A byte that is not UTF-8 becomes the three of U+FFFD.
		size += headerBound + 3*len(h.Key) + len(h.Value)
	}
	return size
}

// encode returns the request for deliveries, in a pooled buffer. With inline, their traces go into the
// records' headers.
func encode(subscription string, deliveries []dispatcher.Delivery, inline bool) *frame {
	buffer := buffers.Get(0)
	b := protowire.AppendString(append(*buffer, tagSubscription), subscription)
	for i := range deliveries {
		d := &deliveries[i]
		headers := d.Headers
		if inline {
			headers = link.TracedHeaders(d)
		}
		b = appendRecord(b, d, headers)
	}
	*buffer = b
	return &frame{buffer: buffer, size: len(b)}
}

//nolint:gosec // Protobuf writes a negative number as its two's complement.
func appendRecord(b []byte, d *dispatcher.Delivery, headers []record.Header) []byte {
	key, _ := d.AppKey()
	value, _ := d.AppValue()
	keySchema, valueSchema := d.Schemas()
	partition, offset, timestamp := uint64(d.Partition), uint64(d.Offset), uint64(d.TimestampMs)
	size := 6 + protowire.SizeVarint(d.ID) + protowire.SizeBytes(len(d.Topic)) + protowire.SizeVarint(partition) +
		protowire.SizeVarint(offset) + protowire.SizeVarint(timestamp) + protowire.SizeVarint(uint64(d.Attempt)) +
		optionalSize(key) + optionalSize(value) + schemaSize(keySchema) + schemaSize(valueSchema)
	for _, h := range headers {
		size += 1 + protowire.SizeBytes(headerSize(headerName(h), h.Value))
	}
	if d.Redriven {
		size += boolBound
	}

	b = protowire.AppendVarint(append(b, tagRecord), uint64(size))
	b = protowire.AppendVarint(append(b, tagDeliveryID), d.ID)
	b = protowire.AppendString(append(b, tagTopic), d.Topic)
	b = protowire.AppendVarint(append(b, tagPartition), partition)
	b = protowire.AppendVarint(append(b, tagOffset), offset)
	b = appendOptional(b, tagKey, key)
	b = appendOptional(b, tagValue, value)
	b = appendSchema(b, tagKeySchema, keySchema)
	b = appendSchema(b, tagValueSchema, valueSchema)
	for _, h := range headers {
		name := headerName(h)
		b = protowire.AppendVarint(append(b, tagHeader), uint64(headerSize(name, h.Value)))
		b = protowire.AppendString(append(b, tagHeaderKey), name)
		b = appendOptional(b, tagHeaderValue, h.Value)
	}
	if d.Redriven {
		b = append(b, tagRedriven, 1)
	}
	b = protowire.AppendVarint(append(b, tagTimestamp), timestamp)
	return protowire.AppendVarint(append(b, tagAttempt), uint64(d.Attempt))
}

// schemaSize is what appendSchema adds.
func schemaSize(schema *record.Schema) int {
	if schema == nil {
		return 0
	}
	return 1 + protowire.SizeBytes(schemaContentSize(schema))
}

//nolint:gosec // An id is not negative.
func schemaContentSize(schema *record.Schema) int {
	return 3 + protowire.SizeBytes(len(schema.Name)) + protowire.SizeVarint(uint64(schema.ID)) + protowire.SizeBytes(len(schema.GUID))
}

//nolint:gosec // An id is not negative.
func appendSchema(b []byte, tag byte, schema *record.Schema) []byte {
	if schema == nil {
		return b
	}
	b = protowire.AppendVarint(append(b, tag), uint64(schemaContentSize(schema)))
	b = protowire.AppendString(append(b, tagSchemaName), schema.Name)
	b = protowire.AppendVarint(append(b, tagSchemaID), uint64(schema.ID))
	return protowire.AppendString(append(b, tagSchemaGUID), schema.GUID)
}

// headerName keeps one bad name from making the app refuse the whole request.
func headerName(h record.Header) string {
	if utf8.ValidString(h.Key) {
		return h.Key
	}
	return string([]rune(h.Key))
}

func headerSize(name string, value []byte) int {
	return 1 + protowire.SizeBytes(len(name)) + optionalSize(value)
}

func optionalSize(data []byte) int {
	if data == nil {
		return 0
	}
	return 1 + protowire.SizeBytes(len(data))
}

func appendOptional(b []byte, tag byte, data []byte) []byte {
	if data == nil {
		return b
	}
	return protowire.AppendBytes(append(b, tag), data)
}
