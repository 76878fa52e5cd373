// Package dlq owns dead letters: their stored format, the topic that holds them, and writing, reading
// and redriving them.
package dlq

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// The headers that a dead letter has after the record's own. Their values are text: numbers in
// decimal, and the timestamp in milliseconds since the Unix epoch, or 0 if the record had none.
const (
	HeaderVersion   = headerPrefix + "version"
	HeaderTopic     = headerPrefix + "topic"
	HeaderPartition = headerPrefix + "partition"
	HeaderOffset    = headerPrefix + "offset"
	HeaderTimestamp = headerPrefix + "timestamp"
	HeaderGroup     = headerPrefix + "group"
	HeaderAttempts  = headerPrefix + "attempts"
	HeaderCause     = headerPrefix + "cause"
	HeaderReason    = headerPrefix + "reason"
	// HeaderHold is the id of the letter's hold in hexadecimal, or noHold. Letters from before holds existed lack it.
	HeaderHold = headerPrefix + "hold"

	noHold = "none"

	headerPrefix = "pushka-dlq-"
	// version changes only if a header's meaning does. Readers ignore headers that they do not know.
	version = "1"
)

// errForeign means that a record in the dead-letter topic was not written by Pushka.
var errForeign = errors.New("not a dead letter: it has no " + HeaderVersion + " header")

// Letter is a dead letter, read back.
type Letter struct {
	// Record is the record as it first came: its own coordinates, timestamp, bytes and headers.
	Record *record.Record
	// Group is the consumer group that gave the record up.
	Group    string
	Attempts int
	Cause    record.Cause
	Reason   string
	// Hold is zero unless the letter was written as part of one. beforeHolds says that its writer knew of none.
	Hold        record.HoldID
	beforeHolds bool
	// Partition, Offset and Written are the letter's own, in the dead-letter topic.
	Partition int32
	Offset    int64
	Written   time.Time
}

// letterHeaders returns the headers of r's dead letter, in a new slice.
func letterHeaders(r *record.Record, group string, d record.Diversion) []record.Header {
	return append(ownHeaders(r.Headers),
		record.Header{Key: HeaderVersion, Value: []byte(version)},
		record.Header{Key: HeaderTopic, Value: []byte(r.Topic)},
		record.Header{Key: HeaderPartition, Value: decimal(int64(r.Partition))},
		record.Header{Key: HeaderOffset, Value: decimal(r.Offset)},
		record.Header{Key: HeaderTimestamp, Value: decimal(r.TimestampMs)},
		record.Header{Key: HeaderGroup, Value: []byte(group)},
		record.Header{Key: HeaderAttempts, Value: decimal(int64(d.Attempts))},
		record.Header{Key: HeaderCause, Value: []byte(d.Cause)},
		record.Header{Key: HeaderReason, Value: []byte(render.CutBytes(d.Reason, render.MaxReason))},
		record.Header{Key: HeaderHold, Value: []byte(holdText(d.Hold))},
	)
}

func holdText(id record.HoldID) string {
	if id == 0 {
		return noHold
	}
	return fmt.Sprintf("%016x", uint64(id))
}

// parseHold returns zero for noHold, and for any other text that is no id.
func parseHold(text string) record.HoldID {
	id, err := strconv.ParseUint(text, 16, 64)
	if err != nil {
		return 0
	}
	return record.HoldID(id)
}

func decimal(n int64) []byte { return strconv.AppendInt(nil, n, 10) }

// ownHeaders returns a copy of headers without those that a dead letter adds.
func ownHeaders(headers []record.Header) []record.Header {
	var own []record.Header
	for _, h := range headers {
		if !strings.HasPrefix(h.Key, headerPrefix) {
			own = append(own, h)
		}
	}
	return own
}

// parseLetter reads a record of the dead-letter topic. The letter shares m's bytes. Its text comes from
// whoever can write to the topic, so it must be escaped wherever it is shown.
func parseLetter(m *kafka.Message) (Letter, error) {
	r := new(record.Record)
	kafkaclient.Fill(r, m)
	letter, err := Parse(r)
	if err == nil {
		letter.Written = m.Timestamp
	}
	return letter, err
}

// Parse is parseLetter for a record that has been copied already, and makes r the letter's Record. It leaves Written unset.
func Parse(r *record.Record) (Letter, error) {
	fields := fields{headers: r.Headers}
	switch v, ok := fields.find(HeaderVersion); {
	case !ok:
		return Letter{}, errForeign
	case v != version:
		return Letter{}, fmt.Errorf("the dead letter has format version %.20q, and this Pushka reads %s: use a newer one", v, version)
	}
	letter := Letter{
		Record: r, Partition: r.Partition, Offset: r.Offset,
		Group:    fields.text(HeaderGroup),
		Attempts: int(fields.number(HeaderAttempts, 32)),
		Cause:    record.Cause(fields.text(HeaderCause)),
		Reason:   fields.text(HeaderReason),
	}
	hold, knowsHolds := fields.find(HeaderHold)
	letter.Hold, letter.beforeHolds = parseHold(hold), !knowsHolds
	r.Topic = fields.text(HeaderTopic)
	r.Partition = int32(fields.number(HeaderPartition, 32))
	r.Offset = fields.number(HeaderOffset, 64)
	r.TimestampMs = fields.number(HeaderTimestamp, 64)
	r.Headers = ownHeaders(r.Headers)
	r.Redriven = true
	if fields.err != nil {
		return Letter{}, fields.err
	}
	return letter, nil
}

// fields reads a dead letter's headers, and keeps the last error.
type fields struct {
	headers []record.Header
	err     error
}

func (f *fields) find(name string) (string, bool) {
	for _, h := range slices.Backward(f.headers) {
		if h.Key == name {
			return string(h.Value), true
		}
	}
	return "", false
}

func (f *fields) text(name string) string {
	value, ok := f.find(name)
	if !ok {
		f.err = fmt.Errorf("the dead letter has no %s header", name)
	}
	return value
}

func (f *fields) number(name string, bits int) int64 {
	value, _ := f.find(name)
	n, err := strconv.ParseInt(value, 10, bits)
	if err != nil {
		f.err = fmt.Errorf("the dead letter's %s header is %.20q, not a number", name, value)
	}
	return n
}
