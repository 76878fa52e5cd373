package offsets

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// A State from a Tracker is exact up to some offset, and says nothing beyond it. Waiting keys only make it
// shorter: a key is named from an offset after which none of its records is finished, other than by
// Filter. So whatever the ordering, the next owner never repeats a record and then skips a later one.

const (
	// maxMarks is the most ranges that a State from a Tracker has: more than any metadata can hold.
	maxMarks = 3 * DefaultLimit
	// Naming a key takes about keyBits, which pays only if it has shortestQueue records or more.
	keyBits       = fingerprintBits + 16
	shortestQueue = 3
)

// State returns what to commit now, in the form of which limit characters hold the most. Topic, Request
// and Paused are carried over from the first commit.
func (t *Tracker) State(limit int) State {
	best := t.describe(t.stillAwaited(), t.inherited.Marks, maxMarks)
	_, _, room := best.head(limit)
	// Cursors must be named, and may leave no room for other keys.
	if best.reach(room) == best.end() || room < keyBits*(1+len(t.cursors)) {
		return best
	}
	best.Done = t.Done()
	// The marks overflow. The more room the keys get, the less is left for the records of all other keys.
	longest := t.longestQueues()
	for _, eighths := range []int{3, 5, 7, 8} {
		named := longest[:min(len(longest), 1+room*eighths/8/keyBits)]
		// The inherited marks cannot stay, since they may cover later records of these keys.
		s := t.describe(named, nil, maxMarks)
		if s.reach(room) > best.reach(room) {
			best = s
		}
		if s.reach(room) == s.end() || len(named) == len(longest) {
			break
		}
	}
	return best
}

// Exact returns all that the tracker knows, however little of it a commit could hold.
func (t *Tracker) Exact() State { return t.describe(t.stillAwaited(), t.inherited.Marks, math.MaxInt) }

// describe marks what is finished, up to Next and then as ahead says. A mark runs on across the records of
// the waiting keys, and ends at every other unfinished one.
func (t *Tracker) describe(waiting []WaitingKey, ahead []Range, mostMarks int) State {
	waiting = t.withCursors(waiting)
	s := t.inherited
	s.Base, _ = t.Base()
	s.Marks, s.Epoch, s.Done = nil, t.epoch, 0
	if len(waiting) > 0 {
		s.Done = t.Done()
	}
	s.Handovers = t.Handovers()
	if len(ahead) < len(t.inherited.Marks) {
		// Without the marks, the earlier records of these keys are repeated, so these must be too.
		s.Handovers = offsetsBelow(s.Handovers, t.next)
	}
	if t.inheritsAhead() {
		s.Epoch = t.inherited.Epoch
	}
	s.Waiting = slices.SortedFunc(slices.Values(waiting), func(a, b WaitingKey) int { return cmp.Compare(a.From, b.From) })
	s.Failing = slices.SortedFunc(maps.Values(t.failing), func(a, b Failure) int { return cmp.Compare(a.Offset, b.Offset) })
	// A record that was passed over ahead of Next is in both lists.
	s.Failing = append(slices.DeleteFunc(s.Failing, func(f Failure) bool { return f.Offset >= t.next }), t.inherited.Failing...)

	// open says that the last mark may run on: every unfinished record since it is a waiting key's.
	open := false
	mark := func(from, to int64) {
		switch {
		case from >= to:
		case open:
			s.Marks[len(s.Marks)-1].To = to
		case len(s.Marks) < mostMarks:
			s.Marks, open = append(s.Marks, Range{from, to}), true
		}
	}
	named, from := byFingerprint(waiting), s.Base
	for i := 0; i < len(t.held) && (open || len(s.Marks) < mostMarks); i++ {
		if e := &t.held[i]; !e.done {
			mark(from, e.offset)
			from, open = e.offset+1, open && e.among(named)
		}
	}
	mark(from, t.next)
	for _, m := range ahead {
		open = open && m.From <= t.next
		mark(max(m.From, t.next), m.To)
	}
	return s
}

// stillAwaited returns the keys without which the inherited marks must not be passed on. Each begins where
// it did, or after what we have finished of it.
func (t *Tracker) stillAwaited() []WaitingKey {
	if len(t.inherited.Marks) == 0 || len(t.inherited.Waiting) == 0 {
		return nil
	}
	keys, queues := slices.Clone(t.inherited.Waiting), t.queues()
	for i, k := range keys {
		if k.From > t.next {
			continue
		}
		keys[i].From = t.next
		if q := queues[k.Fingerprint]; q != nil {
			keys[i].From = q.From
		}
	}
	return keys
}

// queue is the records with one fingerprint that come after the last one that overtook any.
type queue struct {
	WaitingKey
	length int
}

func (t *Tracker) queues() map[uint32]*queue {
	t.sweep()
	queues := map[uint32]*queue{}
	for _, e := range t.held {
		if e.overtaken {
			continue
		}
		q := queues[e.fingerprint]
		if q == nil {
			q = &queue{WaitingKey: WaitingKey{e.fingerprint, e.offset}}
			queues[e.fingerprint] = q
		}
		q.length++
	}
	return queues
}

// longestQueues returns the keys that are worth naming, the best first.
func (t *Tracker) longestQueues() []WaitingKey {
	queues := slices.DeleteFunc(slices.Collect(maps.Values(t.queues())), func(q *queue) bool { return q.length < shortestQueue })
	slices.SortFunc(queues, func(a, b *queue) int { return cmp.Or(b.length-a.length, cmp.Compare(a.From, b.From)) })
	keys := make([]WaitingKey, len(queues))
	for i, q := range queues {
		keys[i] = q.WaitingKey
	}
	return keys
}

func byFingerprint(keys []WaitingKey) map[uint32]int64 {
	from := make(map[uint32]int64, len(keys))
	for _, k := range keys {
		from[k.Fingerprint] = k.From
	}
	return from
}

// among reports whether e is a record of one of these waiting keys.
func (e *entry) among(waiting map[uint32]int64) bool {
	from, named := waiting[e.fingerprint]
	return named && from <= e.offset
}
