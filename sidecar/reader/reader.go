// Package reader fetches partitions from given offsets, in bulk and within a budget of bytes. It knows nothing
// of groups, so a rebalance does not disturb it, and a second Reader can read the same partition elsewhere.
//
// Nothing is handed out unless Read is called, and the client stops fetching once its small queue is full. So a
// caller that has enough records just waits. A partition is stopped on its own only when it has used up its
// part of the budget (budget.go), lets others have their turn (turns.go), or has just failed (partition.go).
package reader

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Read waits this long for records, and less while a partition is stopped that may soon go on.
const (
	longestWait = time.Second
	stoppedWait = 5 * time.Millisecond
)

// Reader reads any number of partitions through one client, which it makes when the first is opened. One
// goroutine calls Read, Overdrawn, Stalled and Close. Any may call Open, and the methods of a Partition.
type Reader struct {
	cluster *kafkaclient.Cluster
	budget  int64

	// mu guards the writing of client, and opened, which Read has not taken up yet.
	mu     sync.Mutex
	client *kafkaclient.Fetcher
	opened []*Partition
	// changed gets a value when a partition is opened or closed.
	changed chan struct{}

	parts  []*Partition
	byName map[record.TopicPartition]*Partition
	// topics has the fingerprint of each topic that the client has read.
	topics  map[string]uint32
	size    fetchSize
	turns   turns
	chunks  []Chunk
	records []*record.Record
	closing sync.WaitGroup
}

// Chunk is what has become known of one partition.
type Chunk struct {
	Partition *Partition
	// Records follow those of the partition's last chunk, and share a leader epoch. Their footprints count
	// against the budget until they are released.
	Records     []*record.Record
	LeaderEpoch int32
	// Passed counts the records that Source.Keep did not want.
	Passed int
	// Next is the offset below which the log has no further record.
	Next int64
	// Expired counts the offsets, from ExpiredFrom on, that retention removed before they were read.
	Expired, ExpiredFrom int64
	// Truncated says that the log went back to Next, so that offsets from there on may name new records. No
	// more is read of the partition.
	Truncated bool
	// Err says why the partition cannot be read at Next. It is tried again.
	Err error
}

// New returns a Reader whose partitions hold at most about budget bytes between them.
func New(cluster *kafkaclient.Cluster, budget int64) *Reader {
	return &Reader{
		cluster: cluster, budget: budget, changed: make(chan struct{}, 1), size: newFetchSize(budget),
		byName: map[record.TopicPartition]*Partition{}, topics: map[string]uint32{},
	}
}

// Open begins to read a partition. An earlier Partition of the same name must have been closed.
func (r *Reader) Open(source Source) *Partition {
	p := &Partition{reader: r, source: source, next: source.Offset, epoch: source.LeaderEpoch, startAt: source.Offset}
	r.mu.Lock()
	r.opened = append(r.opened, p)
	r.mu.Unlock()
	r.interrupt()
	return p
}

// interrupt ends Read's wait.
func (r *Reader) interrupt() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client != nil {
		r.client.Interrupt()
	}
}

// Read returns the next few hundred records at most, or none after a wait. The chunks, and their slices of
// records, are the caller's until the next Read. After an error, Read may be called again.
func (r *Reader) Read(ctx context.Context) ([]Chunk, error) {
	clear(r.records)
	clear(r.chunks)
	r.records, r.chunks = r.records[:0], r.chunks[:0]
	r.takeUpChanges()
	if len(r.parts) == 0 && r.client == nil {
		select {
		case <-r.changed:
		case <-ctx.Done():
		}
		return nil, nil
	}
	if err := r.connect(); err != nil {
		return nil, err
	}
	wait, err := r.steer(time.Now())
	if err != nil {
		r.disconnect()
		return nil, err
	}

	stop := context.AfterFunc(ctx, r.interrupt)
	messages := r.client.Take(wait, min(r.budget/32, 1<<20))
	stop()
	now, use := time.Now(), measure(r.budget, r.parts)
	var p *Partition
	for i := range messages {
		m := &messages[i]
		if p == nil || p.source.Name != m.Partition {
			p = r.byName[m.Partition]
		}
		if p != nil && p.fetching {
			p.accept(m, use, now)
		}
	}
	r.turns.note(len(messages) > 0, now)
	if r.size.review(now, r.client.Traffic) {
		r.disconnect()
	}
	return r.chunks, nil
}

func (r *Reader) takeUpChanges() {
	// The new ones are taken first, so that whichever they replace is seen to be closed.
	r.mu.Lock()
	opened := r.opened
	r.opened = nil
	r.mu.Unlock()
	r.parts = slices.DeleteFunc(r.parts, func(p *Partition) bool {
		if !p.closed.Load() {
			return false
		}
		p.stop()
		delete(r.byName, p.source.Name)
		return true
	})
	for _, p := range opened {
		if p.closed.Load() {
			continue
		}
		name := p.source.Name
		if known, ok := r.topics[name.Topic]; ok && known != p.source.Topic {
			// What the client remembers of the topic's leaders and offsets is of the old one.
			r.disconnect()
		}
		r.parts, r.byName[name], r.topics[name.Topic] = append(r.parts, p), p, p.source.Topic
	}
}

// connect makes sure of a client with the current certificates.
func (r *Reader) connect() error {
	if r.client != nil && !r.client.Stale() {
		return nil
	}
	r.disconnect()
	client, err := r.cluster.Fetcher(r.properties())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.client = client
	return err
}

func (r *Reader) properties() kafka.ConfigMap {
	return kafka.ConfigMap{
		"queued.max.messages.kbytes": int(min(max(r.budget/16, 1<<20), 256<<20) >> 10),
		// The limit above counts only values, and each record costs the client a few hundred bytes more.
		"queued.min.messages":       int(min(max(r.budget/(4<<10), 2_000), 500_000)),
		"fetch.queue.backoff.ms":    5,
		"fetch.max.bytes":           int(r.size.bytes),
		"max.partition.fetch.bytes": int(r.size.perPartition()),
		// A partition that goes on waits for the fetch that is outstanding.
		"fetch.wait.max.ms": 100,
	}
}

// disconnect drops the client and what it has fetched. The next one goes on where each partition stands.
func (r *Reader) disconnect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client != nil {
		r.closing.Go(r.client.Close)
		r.client = nil
	}
	for _, p := range r.parts {
		p.fetching = false
	}
}

// steer starts and stops partitions, and returns how long that holds.
func (r *Reader) steer(now time.Time) (time.Duration, error) {
	r.turns.review(r.parts, now)
	wait := longestWait
	use := sync.OnceValue(func() usage { return measure(r.budget, r.parts) })
	for _, p := range r.parts {
		if p.full.Load() && use().mayResume(p, now) {
			p.full.Store(false)
			p.turn.served = true
		}
		switch {
		case p.truncated:
		case p.full.Load() || p.turn.yielding || now.Before(p.retryAt):
			p.stop()
			wait = stoppedWait
		case !p.fetching:
			if err := p.start(); err != nil {
				return 0, err
			}
		}
	}
	return wait, nil
}

// Overdrawn reports whether the partitions hold well over the budget. They can, because an empty one admits
// a record of any size.
func (r *Reader) Overdrawn() bool {
	r.takeUpChanges()
	return measure(r.budget, r.parts).total > r.budget+r.budget/4
}

// Stalled returns the partitions that have been full for a time, and each only once in that time.
func (r *Reader) Stalled(lasting time.Duration) (stalled []*Partition) {
	for _, p := range r.parts {
		if p.full.Load() && time.Since(p.fullSince) >= lasting && time.Since(p.stalledAt) >= lasting {
			p.stalledAt, stalled = time.Now(), append(stalled, p)
		}
	}
	return stalled
}

// Close releases the client.
func (r *Reader) Close() {
	r.disconnect()
	r.closing.Wait()
}
