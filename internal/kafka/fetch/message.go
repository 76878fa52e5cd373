package fetch

// #include "fetch.h"
import "C"

import (
	"regexp"
	"strconv"
	"unsafe"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// Message is a record, or news of a partition, in the client's memory.
type Message struct {
	Partition   record.TopicPartition
	Offset      int64
	LeaderEpoch int32
	c           *C.fetch_message
}

// Kind says what a message is.
type Kind int

const (
	// Record is a record.
	Record Kind = iota
	// End says that the log ends at Offset, for now.
	End
	// NotInLog says that the client has stopped, because the log does not have the offset that it asked for.
	NotInLog
	// Failure is any other error. The client may go on behind a batch that it could not read.
	Failure
)

// Kind says what m is.
func (m *Message) Kind() Kind {
	switch kafka.ErrorCode(m.c.raw.err) {
	case kafka.ErrNoError:
		return Record
	case kafka.ErrPartitionEOF:
		return End
	case kafka.ErrAutoOffsetReset:
		return NotInLog
	default:
		return Failure
	}
}

// Err is the error of a message that is no record.
func (m *Message) Err() error {
	return kafka.NewError(kafka.ErrorCode(m.c.raw.err), string(view(m.c.raw.payload, m.c.raw.len)), false)
}

// librdkafka gives this offset only in words.
var truncation = regexp.MustCompile(`broker end offset is (\d+)`)

// TruncatedAt returns the offset at which the leader's log parts from what the client had read, if that is
// the reason for a NotInLog.
func (m *Message) TruncatedAt() (offset int64, known bool) {
	match := truncation.FindSubmatch(view(m.c.raw.payload, m.c.raw.len))
	if match == nil {
		return 0, false
	}
	offset, err := strconv.ParseInt(string(match[1]), 10, 64)
	return offset, err == nil
}

// Key is a record's key, uncopied.
func (m *Message) Key() []byte { return view(m.c.raw.key, m.c.raw.key_len) }

// Footprint is about what a record takes of the client's memory.
func (m *Message) Footprint() int64 {
	const perMessage = 350
	return perMessage + int64(m.size())
}

// size is the length of a record's key, value and headers.
func (m *Message) size() C.size_t {
	size := m.c.raw.key_len + m.c.raw.len
	for _, h := range unsafe.Slice(m.c.headers, m.c.header_count) {
		size += h.name_size + h.value_size
	}
	return size
}

// Record copies a record into memory that it shares with no other, so that one which waits keeps no more
// alive than its footprint says.
func (m *Message) Record() *record.Record {
	raw, headers := m.c.raw, unsafe.Slice(m.c.headers, m.c.header_count)
	room := make(space, 0, m.size())
	r := &record.Record{
		Topic: m.Partition.Topic, Partition: m.Partition.Partition, Offset: m.Offset,
		Key: room.copy(raw.key, raw.key_len), Value: room.copy(raw.payload, raw.len),
	}
	if noTimestamp := m.c.timestamp_ms == -1; !noTimestamp {
		r.TimestampMs = int64(m.c.timestamp_ms)
	}
	if len(headers) > 0 {
		r.Headers = make([]record.Header, len(headers))
	}
	for i := range headers {
		h := &headers[i]
		name := room.copy(unsafe.Pointer(h.name), h.name_size)
		r.Headers[i] = record.Header{Key: unsafe.String(unsafe.SliceData(name), len(name)), Value: room.copy(h.value, h.value_size)}
	}
	return r
}

// view returns nil for a null, which differs from empty.
func view(data unsafe.Pointer, size C.size_t) []byte {
	if data == nil {
		return nil
	}
	return unsafe.Slice((*byte)(data), size)
}

// space is one allocation for all of a record's bytes.
type space []byte

func (s *space) copy(data unsafe.Pointer, size C.size_t) []byte {
	if data == nil {
		return nil
	}
	from := len(*s)
	*s = append(*s, view(data, size)...)
	return (*s)[from:len(*s):len(*s)]
}
