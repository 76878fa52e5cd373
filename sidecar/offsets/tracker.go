package offsets

import (
	"cmp"
	"maps"
	"slices"
)

// MaxMarks is the most ranges that a State from a Tracker has: more than any metadata can hold.
const MaxMarks = 3 * DefaultLimit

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
	// failing has the counts of held records.
	failing map[int64]Failure
	// inherited is what the last owner said about offsets that we have not reached.
	inherited State
	version   uint64
}

type entry struct {
	offset, timestampMs int64
	epoch               int32
	done                bool
}

// NewTracker continues from a commit. epoch is the leader epoch that was committed with it, or -1.
func NewTracker(from State, epoch int32) *Tracker {
	return &Tracker{next: from.Base, epoch: epoch, inherited: from, failing: map[int64]Failure{}}
}

// Add takes the partition's next record, whose offset must not be below Next. It returns false if an
// earlier owner finished the record, and otherwise what earlier owners counted against it.
func (t *Tracker) Add(offset int64, epoch int32, timestampMs int64) (Failure, bool) {
	if epoch > t.inherited.Epoch {
		// The log may have been truncated, so that these offsets now name other records.
		t.inherited.Marks, t.inherited.Failing = nil, nil
	}
	t.Pass(offset)
	finished := len(t.inherited.Marks) > 0 && t.inherited.Marks[0].From <= offset
	var counts Failure
	if len(t.inherited.Failing) > 0 && t.inherited.Failing[0].Offset == offset {
		counts = t.inherited.Failing[0]
	}
	t.Pass(offset + 1)
	t.epoch = epoch
	if finished {
		return Failure{}, false
	}
	t.held = append(t.held, entry{offset: offset, timestampMs: timestampMs, epoch: epoch})
	if counts != (Failure{}) {
		t.failing[offset] = counts
	}
	return counts, true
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

// Finish marks a record as finished.
func (t *Tracker) Finish(offset int64) {
	e := t.find(offset)
	if e == nil {
		return
	}
	e.done = true
	t.done++
	t.version++
	if len(t.failing) > 0 {
		delete(t.failing, offset)
	}
	for len(t.held) > 0 && t.held[0].done {
		t.held = t.held[1:]
		t.done--
	}
	if t.done > 1024 && t.done > len(t.held)/2 {
		t.held = slices.DeleteFunc(t.held, func(e entry) bool { return e.done })
		t.done = 0
	}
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
	if len(t.held) == 0 {
		return t.next, t.epoch
	}
	return t.held[0].offset, t.held[0].epoch
}

// OldestTimestampMs is the timestamp of the lowest unfinished record; zero if there is none.
func (t *Tracker) OldestTimestampMs() int64 {
	if len(t.held) == 0 {
		return 0
	}
	return t.held[0].timestampMs
}

// State returns what to commit now. Topic, Request and Paused are carried over from the first commit.
func (t *Tracker) State() State {
	s := t.inherited
	s.Base, _ = t.Base()
	s.Marks, s.Epoch = nil, t.epoch
	if len(t.inherited.Marks)+len(t.inherited.Failing) > 0 {
		s.Epoch = t.inherited.Epoch
	}
	mark := func(from, to int64) {
		switch last := len(s.Marks) - 1; {
		case from >= to:
		case last >= 0 && s.Marks[last].To == from:
			s.Marks[last].To = to
		case len(s.Marks) < MaxMarks:
			s.Marks = append(s.Marks, Range{from, to})
		}
	}
	from := s.Base
	for _, e := range t.held {
		if !e.done {
			mark(from, e.offset)
			from = e.offset + 1
		}
	}
	mark(from, t.next)
	for _, m := range t.inherited.Marks {
		mark(max(m.From, t.next), m.To)
	}

	s.Failing = slices.SortedFunc(maps.Values(t.failing), func(a, b Failure) int { return cmp.Compare(a.Offset, b.Offset) })
	s.Failing = append(s.Failing, t.inherited.Failing...)
	return s
}
