// Package status describes a running sidecar, and says in plain words why it lags.
package status

import (
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
)

// Phase is where a subscription is in its life.
type Phase string

// A subscription passes through these in order, but goes back to WaitingForApp if the app is away for long.
const (
	Starting      Phase = "starting"
	WaitingForApp Phase = "waiting for the app"
	Joining       Phase = "joining"
	Running       Phase = "running"
	Draining      Phase = "draining"
	Drained       Phase = "drained"
)

// Subscription is a snapshot of one subscription. Counters run from the start of the process.
type Subscription struct {
	Name     string `json:"name"`
	Group    string `json:"group"`
	Mode     string `json:"mode"`
	Ordering string `json:"ordering"`
	Phase    Phase  `json:"phase"`
	// Idle says why a running member has no partitions; empty if it has some.
	Idle string `json:"idle,omitempty"`
	// KafkaError and AppError are empty while Kafka and the app can be reached.
	KafkaError string `json:"kafka_error,omitempty"`
	AppError   string `json:"app_error,omitempty"`
	// WriteError is set while a topic refuses dead letters or forwarded records.
	WriteError string `json:"write_error,omitempty"`
	// StageError is set while decoding waits for the schema registry.
	StageError string `json:"stage_error,omitempty"`
	// Undecodable is a record's reason, while none decodes and their dead letters are slowed to a trickle.
	Undecodable string      `json:"undecodable,omitempty"`
	Partitions  []Partition `json:"partitions"`
	BufferBytes int64       `json:"buffer_bytes"`
	BufferLimit int64       `json:"buffer_limit"`

	// Consumed counts the records taken from Kafka.
	Consumed     uint64 `json:"consumed"`
	Rebalances   uint64 `json:"rebalances"`
	CommitErrors uint64 `json:"commit_errors"`
	// Expired counts the offsets that retention removed before the group reached them.
	Expired uint64 `json:"expired"`

	dispatcher.Stats
}

// Partition is one assigned partition.
type Partition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offset is the lowest unfinished offset, and End the broker's end offset as of a few seconds ago
	// at most, also while the partition is paused. Lag is the difference.
	Offset int64 `json:"offset"`
	End    int64 `json:"end"`
	Lag    int64 `json:"lag"`
	// Unfinished is Lag without the offsets in it that are finished.
	Unfinished int64 `json:"unfinished"`
	// First is the offset at which the log begins, and Retention how long its topic keeps records: zero if
	// for ever, or if we may not ask. Both are up to a minute old.
	First     int64         `json:"first"`
	Retention time.Duration `json:"retention_ns"`
	// OldestAge is the age of the oldest unfinished record held; zero if none is.
	OldestAge   time.Duration `json:"oldest_age_ns"`
	BufferBytes int64         `json:"buffer_bytes"`
	// Consumed counts the records taken since the partition was assigned.
	Consumed uint64 `json:"consumed"`
	// Cursors counts the keys whose waiting records are left in the log, to be read again.
	Cursors int `json:"cursors"`
	// Full says that fetching waits for room in the buffer; Paused, that an operator paused the partition.
	Full   bool `json:"full"`
	Paused bool `json:"paused"`
}
