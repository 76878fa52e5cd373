package reader

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pushka-sidecar/pushka/internal/kafka/fetch"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// failurePause is the wait before a partition that could not be read is tried again.
const failurePause = 500 * time.Millisecond

// Source says what to read.
type Source struct {
	Name record.TopicPartition
	// Topic is the fingerprint of the topic's id.
	Topic  uint32
	Offset int64
	// LeaderEpoch is the one at Offset, by which a truncated log is noticed; -1 if unknown.
	LeaderEpoch int32
	// Keep, unless nil, chooses the records to return, before they are copied. It must not keep key.
	Keep func(offset int64, key []byte) bool
}

// Partition is one reading of a partition.
//
// A gap in the offsets that it returns is a gap in the log. The client never moves by itself without an error
// that names the partition, and every such error is answered by starting again at a known offset.
type Partition struct {
	reader *Reader
	source Source

	bytes, end, share atomic.Int64
	full, closed      atomic.Bool

	// Only Read uses the rest. next is the offset expected, and epoch the leader epoch of the last record.
	next  int64
	epoch int32
	// startAt is where the client starts: next, or an earlier place while a changed log is looked at.
	startAt int64
	// fetching says that the client has been started, at startedAt.
	fetching  bool
	startedAt int64
	truncated bool
	// fullSince is when a record last did not fit, and retryAt when to go on after a failure.
	fullSince, retryAt time.Time
	// stalledAt is when Stalled last returned it.
	stalledAt time.Time
	// borrowed is what the partition had of the pool when the budget was last measured.
	borrowed int64
	turn     turn
}

// Name names the partition.
func (p *Partition) Name() record.TopicPartition { return p.source.Name }

// Close ends the reading, and frees its part of the budget. A Read that is under way may still return its records.
func (p *Partition) Close() {
	p.closed.Store(true)
	p.reader.interrupt()
}

// Closed reports whether Close has been called.
func (p *Partition) Closed() bool { return p.closed.Load() }

// Release takes bytes off what the partition holds. A negative number adds what decoding has added.
func (p *Partition) Release(bytes int64) { p.bytes.Add(-bytes) }

// Bytes is the footprint of the records that have been read and not released.
func (p *Partition) Bytes() int64 { return p.bytes.Load() }

// Share is the partition's own part of the budget, as of the last Read.
func (p *Partition) Share() int64 { return p.share.Load() }

// Full reports whether reading waits for room in the budget.
func (p *Partition) Full() bool { return p.full.Load() }

// SetEnd tells where the log ends, which shows whether the partition needs a turn. The client learns that
// only from fetches, and makes none while its queue is full.
func (p *Partition) SetEnd(offset int64) { p.end.Store(offset) }

// SkipTo goes on from a later offset, where the log had this leader epoch. Only the goroutine that calls Read may call it.
func (p *Partition) SkipTo(offset int64, leaderEpoch int32) {
	p.stop()
	p.next, p.startAt, p.epoch = offset, offset, leaderEpoch
}

func (p *Partition) start() error {
	epoch := p.epoch
	if p.startAt != p.next {
		epoch = -1
	}
	p.fetching, p.startedAt = true, p.startAt
	if err := p.reader.client.Start(p.source.Name, p.startAt, epoch); err != nil {
		return fmt.Errorf("starting to fetch %s: %w", p.source.Name, err)
	}
	return nil
}

func (p *Partition) stop() {
	if p.fetching {
		p.fetching = false
		p.reader.client.Stop(p.source.Name)
	}
}

// accept takes the partition's next message.
func (p *Partition) accept(m *fetch.Message, use usage, now time.Time) {
	switch m.Kind() {
	case fetch.Record:
		p.turn.served = true
		if use.room(p) <= 0 {
			p.stop()
			p.full.Store(true)
			p.fullSince = now
		} else if p.reach(m.Offset) {
			p.add(m)
		}
	case fetch.End:
		// The end may lie beyond the last record, past transaction markers.
		if p.reach(m.Offset) {
			p.moveTo(m.Offset)
		}
	case fetch.NotInLog:
		p.stop()
		p.startAt = p.whereToLook(m)
	case fetch.Failure:
		p.stop()
		p.retryAt = now.Add(failurePause)
		p.chunk().Err = fmt.Errorf("%s at offset %d: %w", p.source.Name, p.next, m.Err())
	}
}

// whereToLook answers an offset that the log does not have. What comes from there shows what has happened:
// an offset below next means truncation, and one above it retention.
func (p *Partition) whereToLook(m *fetch.Message) int64 {
	if offset, known := m.TruncatedAt(); known {
		return min(offset, p.next)
	}
	if m.Offset == p.startedAt || m.Offset < 0 && p.startedAt == p.next {
		return fetch.Oldest
	}
	// The client keeps such errors through a stop, so this one may be of an earlier start.
	return p.next
}

// reach checks the client's step to an offset, and returns false if the log has gone back.
func (p *Partition) reach(offset int64) bool {
	if offset < p.next {
		p.stop()
		p.truncated = true
		p.reader.chunks = append(p.reader.chunks, Chunk{Partition: p, Next: offset, Truncated: true})
		return false
	}
	if p.startAt == fetch.Oldest {
		// Compaction and transactions leave gaps too, but only retention moves the start of the log.
		if gap := min(p.reader.client.LogStart(p.source.Name), offset) - p.next; gap > 0 {
			c := p.chunk()
			c.Expired, c.ExpiredFrom = gap, p.next
		}
	}
	return true
}

func (p *Partition) add(m *fetch.Message) {
	r := p.reader
	r.size.taken += m.Footprint()
	c := p.chunk()
	if len(c.Records) > 0 && c.LeaderEpoch != m.LeaderEpoch {
		c = p.newChunk()
	}
	c.LeaderEpoch = m.LeaderEpoch
	if keep := p.source.Keep; keep == nil || keep(m.Offset, m.Key()) {
		kept := m.Record()
		p.bytes.Add(kept.Footprint())
		r.records = append(r.records, kept)
		c.Records = r.records[len(r.records)-len(c.Records)-1:]
	} else {
		c.Passed++
	}
	p.epoch = m.LeaderEpoch
	p.moveTo(m.Offset + 1)
}

func (p *Partition) moveTo(offset int64) {
	p.next, p.startAt = offset, offset
	p.chunk().Next = offset
}

// chunk returns the last chunk if it is p's, and otherwise adds one.
func (p *Partition) chunk() *Chunk {
	if chunks := p.reader.chunks; len(chunks) > 0 && chunks[len(chunks)-1].Partition == p {
		return &chunks[len(chunks)-1]
	}
	return p.newChunk()
}

func (p *Partition) newChunk() *Chunk {
	r := p.reader
	r.chunks = append(r.chunks, Chunk{Partition: p, LeaderEpoch: p.epoch, Next: p.next})
	return &r.chunks[len(r.chunks)-1]
}
