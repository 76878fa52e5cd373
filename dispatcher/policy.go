package dispatcher

import (
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/destination"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Policy is the part of a subscription's settings that decides what is sent when.
type Policy struct {
	destination.Limits
	Name       string
	Ordering   string
	Retry      config.Retry
	MaxAge     time.Duration
	KeepLatest bool
	// OrderingKey says that lanes are not by Kafka key.
	OrderingKey bool
	// Hold is dead_letter.hold. Empty means none.
	Hold string
	// Redrive says that the records are dead letters, so that it is no sign of an outage if they fail again.
	Redrive bool
}

// NewPolicy takes the policy from a subscription.
func NewPolicy(sub *config.Subscription) Policy {
	return Policy{
		Name:        sub.Name,
		Mode:        sub.Target.Mode,
		Ordering:    sub.Ordering,
		OrderingKey: sub.OrderingKey != "",
		Timeout:     sub.Target.Timeout,
		MaxRequest:  int(sub.Target.MaxRequest),
		Concurrency: sub.Concurrency,
		Batch:       sub.Batch,
		Retry:       sub.Retry,
		RateLimit:   sub.RateLimit,
		MaxAge:      sub.MaxAge,
		KeepLatest:  sub.KeepLatest,
		Hold:        sub.DeadLetter.Hold,
	}
}

// runs reports whether a batch may hold several records of a lane, in order.
func (p *Policy) runs() bool {
	return p.Mode == config.ModeBatch && (p.Batch.KeyRuns || p.Ordering == config.OrderPartition)
}

// strict reports whether a failing record waits for ever in place of becoming a dead letter.
func (p *Policy) strict() bool { return p.Retry.Attempts == 0 }

// holds reports whether a dead letter with this cause is one on which the key must not go on.
func (p *Policy) holds(cause record.Cause) bool {
	switch p.Hold {
	case config.HoldFailures:
		return cause == record.Exhausted || cause == record.Crashed
	case config.HoldAll:
		return cause != record.Operator && cause != record.Forwarded
	}
	return false
}

// heldBy returns the key that r's dead letter would hold: nil unless its lane has one record with the app at a time.
func (p *Policy) heldBy(r *record.Record) []byte {
	if p.Concurrency.PerKey > 1 {
		return nil
	}
	return p.LaneKey(r)
}

// LaneKey returns what r is ordered by, or nil if it is not ordered.
func (p *Policy) LaneKey(r *record.Record) []byte {
	switch {
	case p.Ordering == config.OrderNone:
		return nil
	case p.Ordering == config.OrderPartition:
		return []byte{}
	case r.Plan != nil && r.Plan.OrderingKey != nil:
		return r.Plan.OrderingKey
	}
	return r.Key
}
