package dispatcher

import "time"

// Header is one Kafka header. A nil Value is a null, which differs from an empty one.
type Header struct {
	Key   string
	Value []byte
}

// Record is one Kafka record on its way to the app. Its exported fields must not change once it
// has been added to a scheduler, because transports read them without a lock.
type Record struct {
	Topic       string
	Partition   int32
	footprint   int32 // set once the record is added; it fills what would be padding
	Offset      int64
	TimestampMs int64
	// Key and Value are the bytes as Kafka holds them. Nil is a null, which differs from empty.
	Key, Value []byte
	Headers    []Header
	// Plan is nil unless decoding or a rule had something to say about the record.
	Plan *Plan

	progress
}

// Plan is what the stages before the scheduler decided about a record.
type Plan struct {
	// Key and Value are the decoded forms, as JSON; nil where the app gets the original bytes.
	Key, Value []byte
	// OrderingKey, when not nil, names the record's lane in place of its Kafka key.
	OrderingKey []byte
	// Skip, when set, is why the record is finished at once, without a call.
	Skip Cause
	// Divert, when its Cause is set, sends the record to a topic when its turn comes.
	Divert Diversion
}

// Diversion says why a record goes to a topic in place of the app, or after it.
type Diversion struct {
	Cause  Cause
	Reason string
	// Topic is where a Forwarded record goes. Every other cause means the dead-letter topic.
	Topic string
	// Attempts is the number of failures counted against the record.
	Attempts int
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

// Age is how long before now the record was stamped. A record with no timestamp has no age.
func (r *Record) Age(now time.Time) time.Duration {
	if r.TimestampMs <= 0 {
		return 0
	}
	return now.Sub(time.UnixMilli(r.TimestampMs))
}
