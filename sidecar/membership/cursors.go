package membership

import (
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// These methods are the offsets.Tracker's of the same names, for records and under the partition's lock. One goroutine
// makes the first read and calls Keep, Read, GiveUp and Jump. Another makes the second read and calls the rest.

// Cursors counts the keys that have given up records.
func (p *Partition) Cursors() int { return int(p.cursors.Load()) }

// unlockCursors ends a change to the cursors.
func (p *Partition) unlockCursors() {
	p.cursors.Store(int64(p.tracker.Cursors()))
	p.mu.Unlock()
}

// Keep reports whether the first read should bring a record.
func (p *Partition) Keep(offset int64, key []byte) bool {
	if p.Cursors() == 0 {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.tracker.Skips(offset, key)
}

// GiveUp returns the offsets of those records that are forgotten, to come again by the second read.
func (p *Partition) GiveUp(records []*record.Record) map[int64]bool {
	offered := make([]int64, len(records))
	for i, r := range records {
		offered[i] = r.Offset
	}
	p.mu.Lock()
	defer p.unlockCursors()
	return p.tracker.GiveUp(offered)
}

// Jump returns where the first read goes on, if an earlier owner has finished a long stretch that lies ahead.
func (p *Partition) Jump(withCursors bool) (offset int64, leaderEpoch int32, ok bool) {
	// Reading a shorter one takes less time than starting again behind it.
	const least = 2000
	p.mu.Lock()
	defer p.unlockCursors()
	return p.tracker.Jump(least, withCursors)
}

// PlanReread places the second read. The keys with cursors may hold so many records. If they hold twice that, because
// each may have one, it stops while the partition is full.
func (p *Partition) PlanReread(now time.Time, records int, full bool) offsets.Reread {
	p.mu.Lock()
	defer p.unlockCursors()
	if full && p.tracker.HeldByCursors() > 2*records {
		return offsets.Reread{Missing: p.tracker.StopReread(now)}
	}
	return p.tracker.PlanReread(now, records)
}

// Wants reports whether the second read should bring a record.
func (p *Partition) Wants(offset int64, key []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tracker.Wants(offset, key)
}

// Refill is Read for the second read.
func (p *Partition) Refill(records []*record.Record, leaderEpoch int32, next int64) []*record.Record {
	readings := make([]offsets.Reading, len(records))
	for i, r := range records {
		readings[i] = offsets.Reading{Offset: r.Offset, TimestampMs: r.TimestampMs, Key: r.Key}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	taken := records[:0]
	p.tracker.Refill(readings, leaderEpoch, next, func(i int, counts offsets.Failure) {
		taken = append(taken, p.inherit(records[i], counts))
	})
	return taken
}
