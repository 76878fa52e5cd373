package sidecar

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/start"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// partition is one stretch of owning a partition: from an assignment, a seek or a pause until the next.
// It is the dispatcher's Ledger for it.
type partition struct {
	name  record.TopicPartition
	lanes *dispatcher.Partition
	// These come from the position, and do not change.
	topic   uint32
	request int64
	paused  bool
	// byKafkaKey says that no ordering_key is set. With one, a filtered record that came again under other
	// rules could follow a later record of its lane.
	byKafkaKey bool

	// The poll goroutine alone uses these. next is the offset expected; last and epoch are the last record's.
	next, last int64
	epoch      int32
	// doubted is the offset from which a gap was last read a second time.
	doubted int64
	flow    flow

	// bytes is the footprint of the unfinished records.
	bytes    atomic.Int64
	end      atomic.Int64
	consumed atomic.Uint64

	// mu comes after the dispatcher's lock.
	mu      sync.Mutex
	tracker *offsets.Tracker
	// committed is the tracker's version, plus one, that the broker holds.
	committed uint64
}

func (m *member) newPartition(name record.TopicPartition, from start.Position) *partition {
	p := &partition{
		name: name, topic: from.Topic, request: from.Request, paused: from.Paused, byKafkaKey: m.cfg.OrderingKey == "",
		next: from.Base, last: -1, doubted: -1, epoch: from.LeaderEpoch, tracker: offsets.NewTracker(from.State, from.LeaderEpoch),
	}
	p.lanes = m.dispatcher.Open(p)
	return p
}

// track notes polled records, and returns those that no earlier owner finished. They share an epoch.
func (p *partition) track(records []*record.Record, epoch int32) []*record.Record {
	p.consumed.Add(uint64(len(records)))
	p.mu.Lock()
	defer p.mu.Unlock()
	unfinished := records[:0]
	for _, r := range records {
		counts, pending := p.tracker.Add(r.Offset, r.Key, epoch, r.TimestampMs)
		if !pending {
			continue
		}
		if counts.Failures != (record.Failures{}) {
			r.Inherited = new(counts.Failures)
		}
		unfinished = append(unfinished, r)
	}
	p.bytes.Add(footprint(unfinished))
	return unfinished
}

func footprint(records []*record.Record) (bytes int64) {
	for _, r := range records {
		bytes += r.Footprint()
	}
	return bytes
}

// pass notes that the log has nothing more for us below offset.
func (p *partition) pass(offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tracker.Pass(offset)
}

func (p *partition) Finished(r *record.Record) {
	p.mu.Lock()
	if p.byKafkaKey && r.Plan != nil && r.Plan.Skip != "" {
		p.tracker.Filter(r.Offset)
	} else {
		p.tracker.Finish(r.Offset)
	}
	p.mu.Unlock()
	p.bytes.Add(-r.Footprint())
}

func (p *partition) Failed(r *record.Record, failures record.Failures) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tracker.Fail(offsets.Failure{Offset: r.Offset, Failures: failures})
}

// position returns what a commit with limit characters of metadata would say now, and a version to give
// to markCommitted.
func (p *partition) position(limit int) (start.Position, uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, epoch := p.tracker.Base()
	return start.Position{State: p.tracker.State(limit), LeaderEpoch: epoch}, p.tracker.Version() + 1
}

func (p *partition) needsCommit() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.committed != p.tracker.Version()+1
}

func (p *partition) markCommitted(version uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.committed = version
}

func (p *partition) status(now time.Time) status.Partition {
	p.mu.Lock()
	base, _ := p.tracker.Base()
	end := max(p.end.Load(), p.tracker.Next())
	oldest := record.Record{TimestampMs: p.tracker.OldestTimestampMs()}
	p.mu.Unlock()
	return status.Partition{
		Topic: p.name.Topic, Partition: p.name.Partition, Offset: base, End: end, Lag: end - base,
		OldestAge: max(oldest.Age(now), 0), BufferBytes: p.bytes.Load(), Consumed: p.consumed.Load(),
		Full: p.flow.full.Load(), Paused: p.paused,
	}
}

// located gives a partition, an offset and its leader epoch in the client's form.
func located(tp record.TopicPartition, offset int64, epoch int32) kafka.TopicPartition {
	located := kafka.TopicPartition{Topic: &tp.Topic, Partition: tp.Partition, Offset: kafka.Offset(offset)}
	if epoch >= 0 {
		located.LeaderEpoch = &epoch
	}
	return located
}

// commitOf gives a position as a commit in the client's form, with at most limit characters of metadata.
func commitOf(tp record.TopicPartition, p start.Position, limit int) kafka.TopicPartition {
	commit := located(tp, p.Base, p.LeaderEpoch)
	commit.Metadata = new(p.Encode(limit))
	return commit
}

// each maps partitions to one of their aspects.
func each[T any](parts []*partition, aspect func(*partition) T) []T {
	all := make([]T, len(parts))
	for i, p := range parts {
		all[i] = aspect(p)
	}
	return all
}

func nameOf(p *partition) record.TopicPartition  { return p.name }
func lanesOf(p *partition) *dispatcher.Partition { return p.lanes }
func labelOf(p *partition) string                { return p.name.String() }
