package offsets

import (
	"maps"
	"slices"
)

// A cursor stands for records that were read and given up: every record with its fingerprint from an offset on is
// unfinished, and the tracker holds none of them. So a key's backlog takes no memory, however long it is.
type cursor struct {
	// from is the offset of the first such record, or an earlier one. end is the offset after the last that was read.
	from, end int64
	// timestampMs is that of a record at or shortly before from.
	timestampMs int64
	// unread counts the records, unless uncounted says that some were never seen.
	unread    int64
	uncounted bool
	// held counts the key's unfinished records below from.
	held int
	turn
}

// Cursors counts the keys that have given up records.
func (t *Tracker) Cursors() int { return len(t.cursors) }

// GiveUp takes the offsets of unfinished records that the caller would like to forget, and returns those that it must.
// Those are, of each key, the ones that no other record follows. The key gets a cursor at the first of them.
func (t *Tracker) GiveUp(offsets []int64) map[int64]bool {
	t.sweep()
	offered, givenUp := map[int64]bool{}, map[int64]bool{}
	for _, offset := range offsets {
		offered[offset] = true
	}
	followed := map[uint32]bool{}
	for _, e := range slices.Backward(t.held) {
		// An inherited mark that lies ahead may cover a later record of any key but a waiting one.
		mayBeOvertaken := e.overtaken || len(t.inherited.Marks) > 0 && !e.among(t.awaited)
		if !offered[e.offset] || mayBeOvertaken || followed[e.fingerprint] {
			followed[e.fingerprint] = true
			continue
		}
		c := t.cursorOf(e.fingerprint)
		t.leaveReread(c)
		c.from, c.end, c.timestampMs = e.offset, max(c.end, e.offset+1), e.timestampMs
		c.unread++
		givenUp[e.offset] = true
	}
	t.held = slices.DeleteFunc(t.held, func(e entry) bool { return givenUp[e.offset] })
	t.unread += int64(len(givenUp))
	t.countHeld()
	return givenUp
}

func (t *Tracker) cursorOf(fingerprint uint32) *cursor {
	if t.cursors == nil {
		t.cursors = map[uint32]*cursor{}
	}
	if t.cursors[fingerprint] == nil {
		t.cursors[fingerprint] = &cursor{from: t.next}
	}
	return t.cursors[fingerprint]
}

func (t *Tracker) countHeld() {
	for _, c := range t.cursors {
		c.held = 0
	}
	t.reread.held = 0
	for _, e := range t.held {
		if c := t.cursors[e.fingerprint]; c != nil && !e.done {
			c.held++
			t.reread.held++
		}
	}
	t.reread.due = true
}

func (t *Tracker) finishedBelowCursor(fingerprint uint32) {
	if c := t.cursors[fingerprint]; c != nil {
		c.held--
		t.reread.held--
		t.reread.due = t.reread.due || t.runsLow(c)
	}
}

// Skips reports whether the partition's next record belongs to a key with a cursor. The caller must then pass over it,
// and otherwise Add it. It may ask ahead of Add.
func (t *Tracker) Skips(offset int64, key []byte) bool {
	e := entry{offset: offset, fingerprint: fingerprint(key)}
	c := t.cursors[e.fingerprint]
	if c == nil {
		return false
	}
	c.end = offset + 1
	c.unread++
	if inherited := e.among(t.awaited) && offset < t.inherited.end(); !inherited {
		t.unread++
	}
	t.keepFailures(offset, offset+1)
	return true
}

// keepFailures takes over the inherited counts of records that are passed over.
func (t *Tracker) keepFailures(from, to int64) {
	for _, f := range t.inherited.Failing[t.inheritedFailure(from):t.inheritedFailure(to)] {
		t.failing[f.Offset] = f
	}
}

func (t *Tracker) inheritedFailure(offset int64) int {
	i, _ := slices.BinarySearchFunc(t.inherited.Failing, offset, func(f Failure, o int64) int { return int(min(max(f.Offset-o, -1), 1)) })
	return i
}

// Jump passes over an inherited mark if at least so many of its offsets lie ahead, and returns where to read on. The
// waiting keys get cursors, so without withCursors it passes over no mark that holds one.
func (t *Tracker) Jump(least int64, withCursors bool) (offset int64, epoch int32, ok bool) {
	in := &t.inherited
	if len(in.Marks) == 0 || in.Marks[0].From > t.next || in.Marks[0].To-t.next < least {
		return 0, 0, false
	}
	to := in.Marks[0].To
	if !withCursors && len(in.Waiting) > 0 && in.Waiting[0].From < to {
		return 0, 0, false
	}
	for _, k := range in.Waiting {
		if k.From < to {
			c := t.cursorOf(k.Fingerprint)
			c.end, c.uncounted = to, true
			if c.from == t.next {
				c.from = max(c.from, k.From)
			}
		}
	}
	for i := range t.held {
		// The mark may cover later records of its key.
		e := &t.held[i]
		e.overtaken = e.overtaken || !e.among(t.awaited)
	}
	t.keepFailures(t.next, to)
	t.countHeld()
	t.epoch = max(t.epoch, in.Epoch)
	t.Pass(to)
	return to, t.epoch, true
}

// lowestCursor returns nil if there is none.
func (t *Tracker) lowestCursor() (lowest *cursor) {
	for _, c := range t.cursors {
		if lowest == nil || c.from < lowest.from {
			lowest = c
		}
	}
	return lowest
}

// withCursors returns the waiting keys and the cursors together, each key from the earlier of its offsets.
func (t *Tracker) withCursors(waiting []WaitingKey) []WaitingKey {
	if len(t.cursors) == 0 {
		return waiting
	}
	from := byFingerprint(waiting)
	for fingerprint, c := range t.cursors {
		if earlier, named := from[fingerprint]; !named || c.from < earlier {
			from[fingerprint] = c.from
		}
	}
	// Naming a key from its first record on costs no more, and lets a mark run on across them all.
	for fingerprint, q := range t.queues() {
		if t.cursors[fingerprint] != nil {
			from[fingerprint] = min(from[fingerprint], q.From)
		}
	}
	all := make([]WaitingKey, 0, len(from))
	for _, fingerprint := range slices.Sorted(maps.Keys(from)) {
		all = append(all, WaitingKey{fingerprint, from[fingerprint]})
	}
	return all
}
