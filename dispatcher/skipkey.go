package dispatcher

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

// skipCheck is how often a key's skip is looked at, which takes time for each record in memory.
const skipCheck = 100 * time.Millisecond

// KeySkip is an operator's order to dead-letter or discard every unfinished record of a key below an offset. It also
// takes those that are added later, since a long backlog is not all in memory.
type KeySkip struct {
	// Key is the ordering key of records that have one, and the Kafka key of others.
	Key     []byte
	Below   int64
	Discard bool

	finished int64
}

// orderedBy returns the key by which an operator names r's lane.
func orderedBy(r *record.Record) []byte {
	if r.Plan != nil && r.Plan.OrderingKey != nil {
		return r.Plan.OrderingKey
	}
	return r.Key
}

func hasKey(r *entry, key []byte) bool {
	own := orderedBy(r.Record)
	return own != nil && bytes.Equal(own, key)
}

func (k *KeySkip) takes(r *entry) bool { return r.Offset < k.Below && hasKey(r, k.Key) }

// unfinished yields a partition's records in memory, but for the letters of held keys.
func (s *Scheduler) unfinished(p *Partition) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for r := range s.active() {
			if r.part == p && r.letter() == nil && !yield(r.entry) {
				return
			}
		}
		p.lanes.Waiting()(yield)
	}
}

// SkipKey begins to apply an order, which lasts as long as the partition or until another names the same key.
func (s *Scheduler) SkipKey(now time.Time, p *Partition, k *KeySkip) {
	s.tick(now)
	p.keySkips = append(slices.DeleteFunc(p.keySkips, func(old *KeySkip) bool { return bytes.Equal(old.Key, k.Key) }), k)
	var taken []*entry
	for r := range s.unfinished(p) {
		if k.takes(r) {
			r.troubled().skip, taken = k, append(taken, r)
		}
	}
	slices.SortFunc(taken, func(a, b *entry) int { return cmp.Compare(a.seq, b.seq) })
	// A write that has begun goes on, since stopping it could leave its letter behind later ones.
	underWay := func(r *entry) bool { return r.state == diverting && !k.Discard }
	recalled := slices.DeleteFunc(slices.Clone(taken), func(r *entry) bool { return r.place.Waiting() || underWay(r) })
	s.withdraw(func(r *entry) bool { return r.skip() == k && !underWay(r) })

	if k.Discard {
		for _, r := range taken {
			s.skip(r, record.Operator)
		}
		return
	}
	for _, r := range slices.Backward(recalled) {
		if r != recalled[0] && r.place.SharesLane(&recalled[0].place) {
			s.lanes.PutBack(&r.place)
		} else {
			s.admit(r)
		}
	}
}

// markSkipped notes the order that takes a new record, if any does, and reports whether that discards it.
func (p *Partition) markSkipped(r *entry) (discard bool) {
	for _, k := range p.keySkips {
		if k.takes(r) {
			r.troubled().skip = k
			return k.Discard
		}
	}
	return false
}

// skip returns nil unless an operator has skipped the record's key.
func (r *entry) skip() *KeySkip {
	if r.trouble == nil {
		return nil
	}
	return r.trouble.skip
}

// operatorsDiversion is the dead letter of a record that an operator skips.
func operatorsDiversion(r *entry) record.Diversion {
	reason := "skipped by an operator"
	if t := r.troubled(); t.reason != "" {
		reason += " after: " + t.reason
	}
	return record.Diversion{Cause: record.Operator, Reason: reason}
}

// HasKey reports whether a record of the key is in memory.
func (d *Dispatcher) HasKey(p *Partition, key []byte) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for r := range d.sched.unfinished(p) {
		if hasKey(r, key) {
			return true
		}
	}
	return false
}

// SkipKey applies an order, waits until all of its records are finished, and counts them. read runs under the lock. It
// reports whether all of them have been read, and counts the unfinished records of any key that were read below k.Below.
func (d *Dispatcher) SkipKey(ctx context.Context, p *Partition, k *KeySkip, read func() (unfinished int, all bool)) (int64, error) {
	d.step(func() { d.sched.SkipKey(time.Now(), p, k) })
	for {
		d.mu.Lock()
		finished, closed := k.finished, p.closed
		unfinished, all := read()
		done := all && !closed && d.sched.skipIsDone(p, k, unfinished)
		d.mu.Unlock()
		switch {
		case done:
			return finished, nil
		case closed:
			return finished, fmt.Errorf("the partition was given up after %s; run this again beside its owner, which pushka lag shows", render.Plural(finished, "record"))
		case !sleep.For(ctx, skipCheck):
			return finished, errors.Join(errors.New("the key has records left, and the skip goes on"), ctx.Err())
		}
	}
}

// skipIsDone also requires that every record that was read is here, since one that is still being decoded may be the key's.
func (s *Scheduler) skipIsDone(p *Partition, k *KeySkip, read int) bool {
	for r := range s.unfinished(p) {
		if k.takes(r) {
			return false
		}
		if r.Offset < k.Below {
			read--
		}
	}
	return read == 0
}
