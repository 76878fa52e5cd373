package offsets

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// One second read of the partition serves all cursors. It starts at the cursor of a key that is running out of records,
// and takes along every key with room whose cursor it reaches. A key leaves once it holds its quota.

const (
	// After this long, the key that has waited longest gets the second read.
	rereadTurn = time.Second
	// Reading through fewer offsets than this is cheaper than starting again behind them.
	worthSeeking = 10_000
)

// reread is the state of the second read.
type reread struct {
	// next is its place, and members the number of keys that it serves; it is not running without any.
	next    int64
	members int
	beganAt time.Time
	// quota is how many records a key with a cursor may hold, and held how many all of them do.
	quota, held int
	// due says that a cursor needs a look. That takes time for each, so the next is not before notBefore.
	due       bool
	notBefore time.Time
}

// turn is a cursor's part in the second read.
type turn struct {
	// member says that all of the key's records from its cursor up to the second read's place have been taken.
	member   bool
	servedAt time.Time
}

// Reread says what the second read is to do.
type Reread struct {
	// Running says that it is needed, and Restart that it has to begin again at From.
	Running, Restart bool
	From             int64
	// Missing counts records that were given up and that the log no longer had.
	Missing int64
}

func (t *Tracker) leaveReread(c *cursor) {
	if c.member {
		c.member = false
		t.reread.members--
	}
}

func (t *Tracker) runsLow(c *cursor) bool { return c.held <= t.reread.quota/2 }

// PlanReread ends the cursors that have caught up, and places the second read. All keys with cursors may hold so many
// records between them, and each at least one. What Refill returned must be in its lanes by now, because the records
// after an ended cursor come by the first read again.
func (t *Tracker) PlanReread(now time.Time, records int) Reread {
	r := &t.reread
	if len(t.cursors) == 0 || r.members == 0 && !r.due || r.members > 0 && now.Before(r.notBefore) {
		return Reread{Running: r.members > 0}
	}
	plan := Reread{Missing: t.advanceCursors(now)}
	r.quota, r.due = max(records/max(len(t.cursors), 1), 1), false
	r.notBefore = now.Add(time.Duration(len(t.cursors)) * time.Microsecond)

	if first := t.nextToServe(now); first != nil && (r.members == 0 || first.from < r.next || first.from > r.next+worthSeeking) {
		plan.Restart, plan.From = true, first.from
		r.next, r.beganAt = first.from, now
	} else if r.members == 0 {
		return plan
	}
	r.members = 0
	for _, c := range t.cursors {
		if c.member = c.from >= min(r.next, t.next) && c.held < r.quota; c.member {
			r.members++
		}
		r.due = r.due || t.runsLow(c)
	}
	plan.Running = r.members > 0
	return plan
}

// advanceCursors moves the members' cursors to the second read's place, and ends those that have no records left.
func (t *Tracker) advanceCursors(now time.Time) (missing int64) {
	reached := min(t.reread.next, t.next)
	for fingerprint, c := range t.cursors {
		if c.member && c.from <= reached {
			c.from, c.servedAt = reached, now
		}
		if c.from >= c.end {
			if !c.uncounted {
				missing += c.unread
				t.unread -= c.unread
			}
			t.leaveReread(c)
			t.reread.held -= c.held
			delete(t.cursors, fingerprint)
		}
	}
	if len(t.cursors)+len(t.inherited.Marks) == 0 {
		t.unread = 0
	}
	base, _ := t.Base()
	maps.DeleteFunc(t.failing, func(offset int64, _ Failure) bool { return offset < base })
	t.version++
	return missing
}

// nextToServe returns the cursor that the second read should be at, or nil if no key has a use for it.
func (t *Tracker) nextToServe(now time.Time) (best *cursor) {
	r := &t.reread
	turnOver := r.members > 0 && now.Sub(r.beganAt) >= rereadTurn
	if turnOver {
		r.beganAt = now
	}
	for _, c := range t.cursors {
		switch {
		case r.members > 0 && !turnOver && !c.member, !c.member && !t.runsLow(c):
		case best == nil:
			best = c
		case turnOver && !c.servedAt.Equal(best.servedAt):
			if c.servedAt.Before(best.servedAt) {
				best = c
			}
		case c.from < best.from:
			best = c
		}
	}
	return best
}

// StopReread ends the second read for now, as when there is no room for more records.
func (t *Tracker) StopReread(now time.Time) (missing int64) {
	if t.reread.members == 0 {
		return 0
	}
	missing = t.advanceCursors(now)
	for _, c := range t.cursors {
		t.leaveReread(c)
	}
	t.reread.due = true
	return missing
}

// HeldByCursors counts the records that keys with cursors hold.
func (t *Tracker) HeldByCursors() int { return t.reread.held }

// Wants reports whether the second read has a use for a record.
func (t *Tracker) Wants(offset int64, key []byte) bool {
	c := t.cursors[fingerprint(key)]
	return c != nil && c.member && offset >= c.from
}

// Reading is a record that the second read has brought.
type Reading struct {
	Offset, TimestampMs int64
	Key                 []byte
}

// Refill takes what the second read has brought below next: in order, every record that Wants asked for. They share a
// leader epoch. take hears the index of each that is held again, with what has been counted against it.
func (t *Tracker) Refill(records []Reading, epoch int32, next int64, take func(int, Failure)) {
	var taken []entry
	for i, r := range records {
		fingerprint := fingerprint(r.Key)
		c := t.cursors[fingerprint]
		if c == nil || !c.member || r.Offset < c.from {
			continue
		}
		if r.Offset >= min(c.end, t.next) || c.held >= t.reread.quota {
			c.from = min(r.Offset, t.next)
			t.leaveReread(c)
			t.reread.due = true
			continue
		}
		c.from, c.timestampMs = r.Offset+1, r.TimestampMs
		c.held++
		c.unread--
		t.unread = max(t.unread-1, 0)
		taken = append(taken, entry{offset: r.Offset, timestampMs: r.TimestampMs, epoch: epoch, fingerprint: fingerprint})
		take(i, t.failing[r.Offset])
	}
	t.reread.next = max(t.reread.next, next)
	t.reread.held += len(taken)
	t.insert(taken)
}

// insert merges ascending entries into held.
func (t *Tracker) insert(entries []entry) {
	if len(entries) == 0 {
		return
	}
	old := len(t.held)
	for range entries {
		t.push()
	}
	for to := len(t.held); len(entries) > 0; entries = entries[:len(entries)-1] {
		e := entries[len(entries)-1]
		at, _ := slices.BinarySearchFunc(t.held[:old], e.offset, func(e entry, o int64) int { return cmp.Compare(e.offset, o) })
		to -= old - at
		copy(t.held[to:], t.held[at:old])
		to, old = to-1, at
		t.held[to] = e
	}
}
