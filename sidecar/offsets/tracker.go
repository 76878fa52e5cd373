package offsets

import (
	"cmp"
	"maps"
	"slices"
)

// Tracker follows one partition from a commit on. It remembers only the unfinished records, so its
// size does not depend on how far the finished ones have run ahead. An offset that the log skips
// counts as finished. It is not safe for concurrent use.
type Tracker struct {
	// next is the offset after the last one seen, and epoch the leader epoch of the last record.
	next  int64
	epoch int32
	// held is ascending. Its first entry is unfinished, and at most about half of the rest are done.
	held []entry
	done int
	// store is the array along which held slides, and to whose front push moves it back. Its length stays zero.
	store []entry
	// failing has the counts of held records.
	failing map[int64]Failure
	// inherited is what the last owner said about offsets that we have not reached. Its waiting keys are
	// in awaited, by fingerprint.
	inherited State
	awaited   map[uint32]int64
	forgot    bool
	// cursors is by fingerprint too.
	cursors map[uint32]*cursor
	reread  reread
	// unread counts the unfinished records that are not held, below Next or in the inherited marks.
	unread  int64
	version uint64
}

type entry struct {
	offset, timestampMs int64
	epoch               int32
	fingerprint         uint32
	done                bool
	filtered            bool
	// overtaken says that a later record with the same fingerprint is finished, and was not filtered. sweep
	// brings it up to date.
	overtaken bool
}

// NewTracker continues from a commit. epoch is the leader epoch that was committed with it, or -1.
func NewTracker(from State, epoch int32) *Tracker {
	return &Tracker{
		next: from.Base, epoch: epoch, inherited: from, awaited: byFingerprint(from.Waiting), failing: map[int64]Failure{},
		unread: max(marked(from.Marks, from.Base)-from.FinishedAbove(), 0),
	}
}

// Add takes the partition's next record, whose offset must not be below Next, with its key as Kafka holds
// it. It returns false if an earlier owner finished the record, and otherwise what earlier owners counted
// against it.
func (t *Tracker) Add(offset int64, key []byte, epoch int32, timestampMs int64) (Failure, bool) {
	t.Enter(epoch)
	t.Pass(offset)
	e := t.push()
	e.offset, e.timestampMs, e.epoch, e.fingerprint = offset, timestampMs, epoch, fingerprint(key)
	finished := len(t.inherited.Marks) > 0 && t.inherited.Marks[0].From <= offset
	if finished && e.among(t.awaited) {
		finished, t.unread = false, max(t.unread-1, 0)
	}
	var counts Failure
	if len(t.inherited.Failing) > 0 && t.inherited.Failing[0].Offset == offset {
		counts = t.inherited.Failing[0]
	}
	t.Pass(offset + 1)
	if finished {
		// It is held for a moment like any other, because it overtakes the earlier records of its key.
		t.Finish(offset)
		return Failure{}, false
	}
	if counts != (Failure{}) {
		t.failing[offset] = counts
	}
	return counts, true
}

// Enter takes the leader epoch of the records that come next, whether or not they are added.
func (t *Tracker) Enter(epoch int32) {
	if t.epoch = epoch; epoch > t.inherited.Epoch && t.inheritsAhead() {
		// The log may have been truncated, so that these offsets now name other records.
		t.forgot = true
		t.inherited.Marks, t.inherited.Failing = nil, nil
		t.inherited.Handovers = offsetsBelow(t.inherited.Handovers, t.next)
		if len(t.cursors) == 0 {
			t.unread = 0
		}
	}
}

// inheritsAhead reports whether the last owner said anything of offsets that we have not reached.
func (t *Tracker) inheritsAhead() bool {
	return len(t.inherited.Marks)+len(t.inherited.Failing) > 0 ||
		slices.ContainsFunc(t.inherited.Handovers, func(h Handover) bool { return h.Offsets[len(h.Offsets)-1] >= t.next })
}

// push adds a blank entry to held. A steady flow allocates nothing, and the room for a past backlog is given back.
func (t *Tracker) push() *entry {
	if len(t.held) == cap(t.held) {
		wanted := 64 + min(len(t.held), 4096) + len(t.held)/4
		if spare := cap(t.store) - len(t.held); spare < wanted/2 || spare > 8*wanted {
			t.store = make([]entry, 0, len(t.held)+wanted)
		}
		t.held = append(t.store, t.held...)
	}
	t.held = append(t.held, entry{})
	return &t.held[len(t.held)-1]
}

// Pass notes that the log has no further record for us below offset.
func (t *Tracker) Pass(offset int64) {
	if offset <= t.next {
		return
	}
	t.next = offset
	t.version++
	in := &t.inherited
	for len(in.Marks) > 0 && in.Marks[0].To <= offset {
		in.Marks = in.Marks[1:]
	}
	for len(in.Failing) > 0 && in.Failing[0].Offset < offset {
		in.Failing = in.Failing[1:]
	}
}

// Truncate forgets all that was known from offset on, where the log may now have other records.
func (t *Tracker) Truncate(offset int64) {
	t.sweep()
	t.held = slices.DeleteFunc(t.held, func(e entry) bool { return e.offset >= offset })
	maps.DeleteFunc(t.failing, func(failed int64, _ Failure) bool { return failed >= offset })
	maps.DeleteFunc(t.cursors, func(_ uint32, c *cursor) bool { return c.from >= offset })
	t.countHeld()
	t.next, t.inherited.Marks, t.inherited.Failing = min(t.next, offset), nil, nil
	t.inherited.Handovers = offsetsBelow(t.inherited.Handovers, t.next)
	t.version++
}

// Finish marks a record as finished.
func (t *Tracker) Finish(offset int64) {
	e := t.find(offset)
	if e == nil {
		return
	}
	if t.RunsElsewhere(offset) {
		t.TakeOver([]int64{offset})
	}
	e.done = true
	t.done++
	if len(t.cursors) > 0 {
		t.finishedBelowCursor(e.fingerprint)
	}
	t.version++
	if len(t.failing) > 0 {
		delete(t.failing, offset)
	}
	for len(t.held) > 0 && t.held[0].done {
		t.held = t.held[1:]
		t.done--
	}
	if t.done > 1024 && t.done > len(t.held)/2 {
		t.sweep()
	}
}

// Filter finishes a record that the next owner may as well get again, because it will only filter it too.
// Such a record does not keep its key from being named as waiting.
func (t *Tracker) Filter(offset int64) {
	if e := t.find(offset); e != nil {
		e.filtered = true
		t.Finish(offset)
	}
}

// sweep drops the finished entries, and notes on the others whether one of those overtook them.
func (t *Tracker) sweep() {
	// Few records finish behind an unfinished one of their key, and this table keeps most others out of the map.
	const slots = 1 << 14
	var unfinished [slots]bool
	lastFinished := map[uint32]int64{}
	kept := t.held[:0]
	for _, e := range t.held {
		if !e.done {
			unfinished[e.fingerprint%slots], kept = true, append(kept, e)
		} else if !e.filtered && unfinished[e.fingerprint%slots] {
			lastFinished[e.fingerprint] = e.offset
		}
	}
	for i := range kept {
		e := &kept[i]
		e.overtaken = e.overtaken || lastFinished[e.fingerprint] > e.offset
	}
	t.held, t.done = kept, 0
}

// Fail records the counts of an unfinished record.
func (t *Tracker) Fail(f Failure) {
	if t.find(f.Offset) != nil {
		t.failing[f.Offset] = f
		t.version++
	}
}

// find returns the entry of an unfinished record, or nil.
func (t *Tracker) find(offset int64) *entry {
	if len(t.held) == 0 {
		return nil
	}
	// Recent offsets are mostly dense, so that the distance from the end gives the place.
	last := len(t.held) - 1
	i := last - int(t.held[last].offset-offset)
	if i < 0 || i > last || t.held[i].offset != offset {
		var found bool
		i, found = slices.BinarySearchFunc(t.held, offset, func(e entry, o int64) int { return cmp.Compare(e.offset, o) })
		if !found {
			return nil
		}
	}
	if t.held[i].done {
		return nil
	}
	return &t.held[i]
}

// Next is the offset after the last one seen.
func (t *Tracker) Next() int64 { return t.next }

// Version changes whenever State may have.
func (t *Tracker) Version() uint64 { return t.version }

// Base is the lowest unfinished offset, with the leader epoch to commit beside it.
func (t *Tracker) Base() (offset int64, epoch int32) {
	e := t.oldest()
	return e.offset, e.epoch
}

// oldest stands for the lowest unfinished record. For a cursor it has the latest epoch, since an earlier one than the
// record's own would look like a truncation.
func (t *Tracker) oldest() entry {
	e := entry{offset: t.next, epoch: t.epoch}
	if len(t.held) > 0 {
		e = t.held[0]
	}
	if c := t.lowestCursor(); c != nil && c.from < e.offset {
		return entry{offset: c.from, epoch: t.epoch, timestampMs: c.timestampMs}
	}
	return e
}

// Done counts the finished offsets above Base.
func (t *Tracker) Done() int64 {
	base, _ := t.Base()
	return max(t.next-base-int64(len(t.held)-t.done)+marked(t.inherited.Marks, t.next)-t.unread, 0)
}

// OldestTimestampMs is the timestamp of the lowest unfinished record; zero if there is none.
func (t *Tracker) OldestTimestampMs() int64 { return t.oldest().timestampMs }
