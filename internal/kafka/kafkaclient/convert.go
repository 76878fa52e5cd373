package kafkaclient

import (
	"unsafe"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// TP names a partition.
type TP = record.TopicPartition

// This conversion compiles only while both types have the same fields, which the casts below need.
var _ = record.Header(kafka.Header{})

// Fill sets r's exported fields, except Plan, from m. They share m's bytes.
func Fill(r *record.Record, m *kafka.Message) {
	r.Topic = *m.TopicPartition.Topic
	r.Partition = m.TopicPartition.Partition
	r.Offset = int64(m.TopicPartition.Offset)
	r.TimestampMs = 0
	if !m.Timestamp.IsZero() {
		r.TimestampMs = m.Timestamp.UnixMilli()
	}
	r.Key, r.Value = m.Key, m.Value
	r.Headers = *(*[]record.Header)(unsafe.Pointer(&m.Headers))
}

// Headers returns the same headers, uncopied, as the client's type.
func Headers(headers []record.Header) []kafka.Header {
	return *(*[]kafka.Header)(unsafe.Pointer(&headers))
}

// Partitions converts names to the client's type, with no offsets. Nil stays nil.
func Partitions(names []TP) []kafka.TopicPartition {
	if names == nil {
		return nil
	}
	partitions := make([]kafka.TopicPartition, len(names))
	for i, name := range names {
		partitions[i] = kafka.TopicPartition{Topic: &name.Topic, Partition: name.Partition, Offset: kafka.OffsetInvalid}
	}
	return partitions
}

// Name returns the partition that p refers to.
func Name(p kafka.TopicPartition) TP {
	if p.Topic == nil {
		return TP{Partition: p.Partition}
	}
	return TP{Topic: *p.Topic, Partition: p.Partition}
}
