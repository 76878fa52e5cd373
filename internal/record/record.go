// Package record owns the Kafka record as every other package sees it, and what has been decided about one.
package record

import (
	"fmt"
	"math"
	"time"
)

// Header is one Kafka header. A nil Value is a null, which differs from an empty one.
type Header struct {
	Key   string
	Value []byte
}

// Record is one Kafka record on its way to the app. It must not change once it is sealed, because
// transports read it without a lock.
type Record struct {
	Topic       string
	Partition   int32
	footprint   int32 // set by Seal; it fills what would be padding
	Offset      int64
	TimestampMs int64
	// Key and Value are the bytes as Kafka holds them. Nil is a null, which differs from empty.
	Key, Value []byte
	Headers    []Header
	// Plan is nil unless decoding or a rule had something to say about the record.
	Plan *Plan
	// Decoded says that the record shows the decode settings to fit its topic.
	Decoded bool
	// Redriven says that the record was read from the dead-letter topic, not from its own.
	Redriven bool
	// Inherited is nil unless an earlier owner of the partition saw the record fail.
	Inherited *Failures
	// RunsElsewhere says that an earlier owner may still have the record with its app.
	RunsElsewhere bool
}

// Failures is what has been counted against a record. It is stored with the commit.
type Failures struct {
	Attempts, Crashes int
	// FirstAt is the time of the first counted failure, and NextAt that of the next try. Both are in seconds
	// since the Unix epoch, and zero if they do not matter.
	FirstAt, NextAt int64
	// RetryAfter says that the app asked for NextAt, so no setting shortens the wait.
	RetryAfter bool
}

// Plan is what the stages before the scheduler decided about a record.
type Plan struct {
	// Key and Value are the decoded forms, as JSON; nil where the app gets the original bytes.
	Key, Value []byte
	// KeySchema and ValueSchema are nil unless a registry's schema decoded that part.
	KeySchema, ValueSchema *Schema
	// OrderingKey, when not nil, names the record's lane in place of its Kafka key.
	OrderingKey []byte
	// Skip, when set, is why the record is finished at once, without a call.
	Skip Cause
	// Divert, when its Cause is set, sends the record to a topic when its turn comes.
	Divert Diversion
}

// Schema tells the app what a decoded key or value was written with. Records share one, so it must not change.
type Schema struct {
	// Name is the full name of an Avro type or a Protobuf message, or the title of a JSON Schema.
	Name string
	// ID is the id that the record gave, or 0 if it named its schema in another way.
	ID int64
	// GUID is empty unless the record or the registry gave one.
	GUID string
}

// TextSize is the length of the name and the GUID together. It is 0 for a nil schema.
func (s *Schema) TextSize() int {
	if s == nil {
		return 0
	}
	return len(s.Name) + len(s.GUID)
}

// Diversion says why a record goes to a topic in place of the app, or after it.
type Diversion struct {
	Cause  Cause
	Reason string
	// Topic is where a Forwarded record goes. Every other cause means the dead-letter topic.
	Topic string
	// Attempts is the number of failures counted against the record.
	Attempts int
	// Hold, unless zero, is the hold that the letter belongs to.
	Hold HoldID
	// Partition, unless nil, is where the letter goes whatever its key: to the other letters of its hold.
	Partition *int32
}

// HoldID names a hold: a dead letter that keeps its key from going on, and the records that have followed it.
type HoldID uint64

// Place is where a topic has stored a diverted record.
type Place struct {
	Partition int32
	Offset    int64
}

// Cause is the way in which a record was finished.
type Cause string

// Causes of dead letters. Their values are stored in the pushka-dlq-cause header.
const (
	Exhausted   Cause = "exhausted"
	Rejected    Cause = "rejected"
	Crashed     Cause = "crashed"
	Undecodable Cause = "undecodable"
	TooLarge    Cause = "too_large"
	Rule        Cause = "rule"
	Operator    Cause = "operator"
	Held        Cause = "held"
)

// Causes for which a record is finished with neither an ack nor a dead letter. Rule and Operator
// can be such causes too.
const (
	Forwarded  Cause = "forwarded"
	TooOld     Cause = "max_age"
	Superseded Cause = "keep_latest"
	Tombstone  Cause = "tombstone"
)

// AppKey returns the key as the app gets it, and whether that is decoded JSON.
func (r *Record) AppKey() (key []byte, decoded bool) {
	if r.Plan != nil && r.Plan.Key != nil {
		return r.Plan.Key, true
	}
	return r.Key, false
}

// AppValue returns the value as the app gets it, and whether that is decoded JSON.
func (r *Record) AppValue() (value []byte, decoded bool) {
	if r.Plan != nil && r.Plan.Value != nil {
		return r.Plan.Value, true
	}
	return r.Value, false
}

// Schemas returns the schemas that decoded the key and the value. Each is nil where none did.
func (r *Record) Schemas() (key, value *Schema) {
	if r.Plan == nil {
		return nil, nil
	}
	return r.Plan.KeySchema, r.Plan.ValueSchema
}

// Barrier reports whether, under an ordering key, the record must keep its place among all records of its Kafka key.
// A tombstone deletes what any of them wrote, and an undecodable record without an ordering key may belong with any.
func (r *Record) Barrier() bool {
	return r.Value == nil || r.Plan != nil && r.Plan.Divert.Cause == Undecodable && r.Plan.OrderingKey == nil
}

// Age is how long before now the record was stamped. A record with no timestamp has no age.
func (r *Record) Age(now time.Time) time.Duration {
	if r.TimestampMs <= 0 {
		return 0
	}
	return now.Sub(time.UnixMilli(r.TimestampMs))
}

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

// String writes the partition as commands take it: TOPIC/PARTITION.
func (tp TopicPartition) String() string { return fmt.Sprintf("%s/%d", tp.Topic, tp.Partition) }

// Seal notes the footprint, because the headers have left the processor's cache by the time that the record
// is finished.
func (r *Record) Seal() {
	if bytes := r.Footprint(); bytes <= math.MaxInt32 {
		r.footprint = int32(bytes) //nolint:gosec // Checked.
	}
}

// Footprint is the memory that holding r takes, bookkeeping included.
func (r *Record) Footprint() int64 {
	if r.footprint > 0 {
		return int64(r.footprint)
	}
	// The Record, its lane with a map slot, and its entries in a queue and the offset tracker.
	const perRecord, perHeader, perPlan = 344, 48, 160
	n := perRecord + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += perHeader + len(h.Key) + len(h.Value)
	}
	if p := r.Plan; p != nil {
		n += perPlan + ownBytes(p.Key, r.Key) + ownBytes(p.Value, r.Value) + len(p.OrderingKey)
	}
	return int64(n)
}

// ownBytes is the length of decoded, unless it is the original passed through.
func ownBytes(decoded, original []byte) int {
	if len(decoded) > 0 && len(original) > 0 && &decoded[0] == &original[0] {
		return 0
	}
	return len(decoded)
}
