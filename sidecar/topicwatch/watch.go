// Package topicwatch tells a reader whether its records still come from the topic that it began with.
//
// The Kafka client reads on in a recreated topic from its offset in the old one, and says nothing. But it
// takes at least fetch.error.backoff.ms, half a second, to get there. So a record is of the topic that
// the cluster described less than that long before the record was polled.
package topicwatch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
)

const (
	// validFor is how long a description vouches for records. While records flow it is renewed after half of that.
	validFor = 400 * time.Millisecond
	// patience bounds a reader's wait for a description.
	patience = time.Second
	// A broker that lags behind the others may describe a replaced topic for this long.
	lagLimit = time.Minute
)

// Describe asks the cluster about topics.
type Describe func(ctx context.Context, names []string) ([]kafkaclient.Topic, error)

// Watch keeps the latest description of each topic. It is safe for concurrent use.
type Watch struct {
	describe Describe
	requests chan struct{}

	mu     sync.Mutex
	topics map[string]*entry
	// wanted is the topics that readers have asked about since the last renewal began.
	wanted map[string]bool
	// renewed is closed, and replaced, after each renewal.
	renewed chan struct{}
	// unanswered holds from a renewal that failed or took too long until one succeeds. Readers do not wait meanwhile.
	unanswered bool
}

type entry struct {
	topic kafkaclient.Topic
	// askedAt is when the latest answered question about the topic was asked.
	askedAt time.Time
	// replacedID is the id that the topic had before replacedAt.
	replacedID string
	replacedAt time.Time
}

// New returns a watch that asks nothing until Run is called.
func New(describe Describe) *Watch {
	return &Watch{
		describe: describe, requests: make(chan struct{}, 1),
		topics: map[string]*entry{}, wanted: map[string]bool{}, renewed: make(chan struct{}),
	}
}

// Run renews descriptions as readers need them, until ctx ends.
func (w *Watch) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.requests:
			w.renew(ctx)
		}
	}
}

func (w *Watch) renew(ctx context.Context) {
	w.mu.Lock()
	names := slices.Collect(maps.Keys(w.wanted))
	due := slices.ContainsFunc(names, func(name string) bool { return time.Since(w.topics[name].askedAt) > validFor/2 })
	if due {
		clear(w.wanted)
	}
	w.mu.Unlock()
	if !due {
		return
	}
	askedAt := time.Now()
	topics, err := w.describe(ctx, names)
	w.Note(topics, askedAt)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.unanswered = err != nil || time.Since(askedAt) > patience
	close(w.renewed)
	w.renewed = make(chan struct{})
}

// Note takes descriptions that were asked for at the given time. Each one that is out of date, because it
// came late or from a lagging broker, is replaced in topics by the latest.
func (w *Watch) Note(topics []kafkaclient.Topic, askedAt time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, topic := range topics {
		e := w.entry(topic.Name)
		if askedAt.After(e.askedAt) {
			e.askedAt = askedAt
		}
		switch {
		case topic.Err != nil:
		case topic.ID == e.topic.ID:
			e.topic = topic
		case topic.ID == e.replacedID && askedAt.Sub(e.replacedAt) < lagLimit:
			topics[i] = e.topic
		default:
			e.topic, e.replacedID, e.replacedAt = topic, e.topic.ID, askedAt
		}
	}
}

func (w *Watch) entry(name string) *entry {
	if w.topics[name] == nil {
		w.topics[name] = &entry{topic: kafkaclient.Topic{Name: name}}
	}
	return w.topics[name]
}

// Latest returns the last description of a topic that exists or existed.
func (w *Watch) Latest(name string) kafkaclient.Topic {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.entry(name).topic
}

// Source returns the topic that the records polled so far come from. It waits only if none were polled for a
// while. If the cluster does not answer it returns the last description, so that fetched records are still delivered.
func (w *Watch) Source(ctx context.Context, name string) kafkaclient.Topic {
	now := time.Now()
	var timeout <-chan time.Time
	w.mu.Lock()
	defer w.mu.Unlock()
	for e := w.entry(name); ; {
		w.wanted[name] = true
		age := now.Sub(e.askedAt)
		if age > validFor/2 {
			select {
			case w.requests <- struct{}{}:
			default:
			}
		}
		if age <= validFor || w.unanswered || ctx.Err() != nil {
			return e.topic
		}
		if timeout == nil {
			timeout = time.After(patience)
		}
		w.await(ctx, timeout)
	}
}

// await releases the lock until the next renewal is done.
func (w *Watch) await(ctx context.Context, timeout <-chan time.Time) {
	renewed, late := w.renewed, false
	w.mu.Unlock()
	select {
	case <-renewed:
	case <-ctx.Done():
	case <-timeout:
		late = true
	}
	w.mu.Lock()
	w.unanswered = w.unanswered || late
}
