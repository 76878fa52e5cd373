package dispatcher

import (
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/destination"
	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Stats is a snapshot of a scheduler. Counters run from its start.
type Stats struct {
	// Verdicts counts deliveries by what became of them; Verdicts[Ack] is the records acked.
	Verdicts [verdict.Kinds]uint64 `json:"verdicts"`
	Calls    uint64                `json:"calls"`
	// DeadLetters and Skipped count finished records by cause.
	DeadLetters map[record.Cause]uint64 `json:"dead_letters"`
	Skipped     map[record.Cause]uint64 `json:"skipped"`
	Forwarded   uint64                  `json:"forwarded"`
	// Latency is the time from sending a record to its answer.
	Latency Histogram `json:"latency"`

	// InFlight is what concurrency.max counts: calls, or records in stream mode. Limit is the adaptive
	// limit on it, and Max its ceiling.
	InFlight int `json:"in_flight"`
	Limit    int `json:"limit"`
	Max      int `json:"max"`
	// BatchLimit is the adaptive limit on a batch's records.
	BatchLimit int `json:"batch_limit"`
	// Each record held that is not with the app is in one of these: Ready for a free slot, Waiting
	// behind its key, in Backoff, or Diverting to a topic.
	Ready     int `json:"ready"`
	Waiting   int `json:"waiting"`
	Backoff   int `json:"backoff"`
	Diverting int `json:"diverting"`
	// RateLimited says that rate_limit held a record back within the last second.
	RateLimited bool `json:"rate_limited"`

	// SlowedBy says why records do not decode while their dead letters are slowed to a trickle.
	SlowedBy string `json:"-"`

	Health destination.Health `json:"health"`
	// HealthReason is the verdict that made the app unhealthy.
	HealthReason string `json:"health_reason,omitempty"`
	// Troubled lists the oldest few records that have failed or that the app has held for long.
	Troubled []Trouble `json:"troubled"`
	// HotKeys lists the keys with the most recent records, most first.
	HotKeys []HotKey `json:"hot_keys"`
	// Held sums up the keys that wait behind a dead letter.
	Held holds.Summary `json:"held"`
}

// Pulse is the few figures of Stats that cost nothing to take.
type Pulse struct {
	Health   destination.Health
	Acked    uint64
	InFlight int
	// Starved says that no record is ready for its first try.
	Starved bool
}

// Trouble describes a record that holds up its lane.
type Trouble struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Key       []byte `json:"key"`
	Attempts  int    `json:"attempts"`
	// State is "in flight", "ready", "backoff", "diverting", "running elsewhere" or "stuck" (never to be sent or diverted).
	State string `json:"state"`
	// Reason is the last failure's; empty if the record is on its first call.
	Reason string `json:"reason"`
	// AwaitsAck says that its failures do not count until the app acks another record.
	AwaitsAck bool `json:"awaits_ack"`
	// For is the time since the record was first sent.
	For time.Duration `json:"for_ns"`
	// Behind counts the records that wait for this one.
	Behind int `json:"behind"`
	// OrderedBy is the key that pushka skip takes for them all; nil if that is null or too long to show.
	OrderedBy []byte `json:"-"`
}

// HotKey is a key that has many of the recent records.
type HotKey struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Key       []byte `json:"key"`
	// Share is a lower estimate of the key's part of the recent records, from 0 to 1.
	Share float64 `json:"share"`
	// Waiting counts the records in the key's lane that wait for their turn.
	Waiting int `json:"waiting"`
}

// LatencyBounds are the upper bounds of a Histogram's buckets. One more bucket takes the rest.
var LatencyBounds = [...]time.Duration{
	250 * time.Microsecond, 500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond,
	5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond, time.Second,
	2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute,
}

// Histogram counts durations by LatencyBounds. Its counts are not cumulative.
type Histogram struct {
	Counts     [len(LatencyBounds) + 1]uint64 `json:"counts"`
	SumSeconds float64                        `json:"sum_seconds"`
}

func (h *Histogram) add(d time.Duration, n int) {
	i := 0
	for i < len(LatencyBounds) && d > LatencyBounds[i] {
		i++
	}
	h.Counts[i] += uint64(n)
	h.SumSeconds += d.Seconds() * float64(n)
}
