package dlq

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/record/traceheader"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 5 * time.Second
	// alarmInterval is how often failing writes to one topic are logged, however many they are.
	alarmInterval = 30 * time.Second
)

// Writer writes a subscription's dead letters and forwarded records. It is a dispatcher.Diverter.
type Writer struct {
	producer     *producer.Producer
	topic, group string
	log          *slog.Logger
	repairer     repairer

	mu     sync.Mutex
	alarms map[string]*alarm // by topic
}

// alarm is the state of failing writes to one topic.
type alarm struct {
	waiting int
	logged  time.Time
	// last is the latest failure.
	last error
	// raised is set from a logged failure until the logged recovery.
	raised bool
}

// NewWriter returns a writer that is safe for concurrent use.
func NewWriter(p *producer.Producer, sub *config.Subscription, log *slog.Logger) *Writer {
	return &Writer{
		producer: p, topic: sub.DeadLetter.Topic, group: sub.Group, log: log,
		repairer: repairer{cluster: p.Cluster(), sub: sub}, alarms: map[string]*alarm{},
	}
}

// Divert writes r and returns its place once the broker has confirmed it. It tries for ever, and fails only
// when ctx ends or the producer is closed.
func (w *Writer) Divert(ctx context.Context, r *record.Record, d record.Diversion, trace *dispatcher.Trace) (record.Place, error) {
	out := w.outgoing(r, d, trace)
	at, err := w.write(ctx, out)
	if err == nil {
		return at, nil
	}
	w.wait(out.Topic)
	defer func() { w.stopWaiting(out.Topic, err == nil) }()
	for backoff := firstBackoff; err != nil; backoff = min(2*backoff, maxBackoff) {
		if ctx.Err() != nil || errors.Is(err, kafkaclient.ErrClosed) {
			return at, err
		}
		w.complain(r, out, err)
		if out.Topic == w.topic {
			w.repairer.repair(ctx)
			out.Partition = w.repairer.existing(ctx, d.Partition)
		}
		// The jitter also parts records that were refused only because they shared a batch.
		sleep.For(ctx, backoff/2+rand.N(backoff/2))
		at, err = w.write(ctx, out)
	}
	return at, nil
}

// outgoing leaves the record to be stamped now: with its old time, retention could delete it at once, or
// the broker refuse it.
func (w *Writer) outgoing(r *record.Record, d record.Diversion, trace *dispatcher.Trace) producer.Record {
	if d.Cause == record.Forwarded {
		return producer.Record{Topic: d.Topic, Key: r.Key, Value: r.Value, Headers: r.Headers}
	}
	headers := withTrace(letterHeaders(r, w.group, d), trace)
	return producer.Record{Topic: w.topic, Partition: d.Partition, Key: r.Key, Value: r.Value, Headers: headers}
}

// withTrace puts trace, if there is one, in place of the record's own trace context.
func withTrace(headers []record.Header, trace *dispatcher.Trace) []record.Header {
	if trace == nil {
		return headers
	}
	headers = traceheader.Replace(headers, traceheader.Parent, trace.Parent)
	return traceheader.Replace(headers, traceheader.State, trace.State)
}

func (w *Writer) write(ctx context.Context, out producer.Record) (record.Place, error) {
	results, err := w.producer.Send(ctx, []producer.Record{out})
	if err != nil {
		return record.Place{}, err
	}
	return record.Place{Partition: results[0].Partition, Offset: results[0].Offset}, results[0].Err
}

func (w *Writer) wait(topic string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.alarms[topic] == nil {
		w.alarms[topic] = new(alarm)
	}
	w.alarms[topic].waiting++
}

func (w *Writer) complain(r *record.Record, out producer.Record, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	a := w.alarms[out.Topic]
	if a.last = err; time.Since(a.logged) >= alarmInterval {
		a.logged, a.raised = time.Now(), true
		w.log.Error("cannot write a dead letter or forwarded record; its key waits while the write is retried",
			"to", out.Topic, "topic", r.Topic, "partition", r.Partition, "offset", r.Offset,
			"bytes", len(r.Key)+len(r.Value), "waiting", a.waiting, "error", err)
	}
}

// Trouble says which topic refuses the writes that are waiting, and why. It is nil if none waits.
func (w *Writer) Trouble() error {
	if unusable := w.repairer.unusable.Load(); unusable != nil {
		return *unusable
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, topic := range slices.Sorted(maps.Keys(w.alarms)) {
		if a := w.alarms[topic]; a.waiting > 0 && a.last != nil {
			return fmt.Errorf("cannot write to topic %q: %w", topic, a.last)
		}
	}
	return nil
}

func (w *Writer) stopWaiting(topic string, written bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	a := w.alarms[topic]
	if a.waiting--; a.waiting == 0 && topic == w.topic {
		w.repairer.unusable.Store(nil)
	}
	if a.waiting == 0 && a.raised && written {
		a.raised = false
		w.log.Info("the records that waited have been written", "to", topic)
	}
}
