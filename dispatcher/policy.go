package dispatcher

import (
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/destination"
	"github.com/pushka-sidecar/pushka/internal/config"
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
	}
}

// runs reports whether a batch may hold several records of a lane, in order.
func (p *Policy) runs() bool {
	return p.Mode == config.ModeBatch && (p.Batch.KeyRuns || p.Ordering == config.OrderPartition)
}

// strict reports whether a failing record waits for ever in place of becoming a dead letter.
func (p *Policy) strict() bool { return p.Retry.Attempts == 0 }
