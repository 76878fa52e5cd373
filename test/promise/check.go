package promise

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Promise is one of the six promises, by its number in docs/promises.md.
type Promise int

// The promises.
const (
	NothingLost Promise = iota + 1
	KeyOrder
	Isolation
	NoRepeats
	NoFlood
	BoundedMemory
)

var promises = [...]struct {
	text  string
	check func(*replay)
}{
	NothingLost:   {"nothing is lost", checkNothingLost},
	KeyOrder:      {"a key stays in order", checkKeyOrder},
	Isolation:     {"one key's trouble stays with that key", checkIsolation},
	NoRepeats:     {"acked work is not repeated", checkNoRepeats},
	NoFlood:       {"outages heal by themselves", func(r *replay) { checkNoFlood(r); checkHealing(r) }},
	BoundedMemory: {"memory is bounded", checkBoundedMemory},
}

// Error lets errors.Is tell which promise was broken.
func (p Promise) Error() string {
	return fmt.Sprintf("promise %d (%s) is broken", int(p), promises[p].text)
}

// examples is how many violations of one promise an error spells out.
const examples = 5

// Check returns nil if the history keeps the given promises, or all six if none is given.
func (h *History) Check(which ...Promise) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(which) == 0 {
		which = []Promise{NothingLost, KeyOrder, Isolation, NoRepeats, NoFlood, BoundedMemory}
	}
	r := newReplay(h)
	var broken []error
	for _, p := range which {
		r.violations, r.details = 0, ""
		promises[p].check(r)
		if r.violations > 0 {
			broken = append(broken, fmt.Errorf("%w, %d times:%s", p, r.violations, r.details))
		}
	}
	return errors.Join(broken...)
}

// A replay is a history with the indexes that the checkers share.
type replay struct {
	*History
	// inOrder has each partition's produced records by offset.
	inOrder [][]int32
	// previous has for each record the one before it in its lane, or none.
	previous []int32
	// finishedAt has for each record the index of the event that first finished it.
	finishedAt []int
	// storedAt is finishedAt, or the earlier index at which the record had an undecided letter.
	storedAt []int

	violations int
	details    string
}

func newReplay(h *History) *replay {
	r := &replay{History: h, inOrder: make([][]int32, len(h.partitions)), previous: filled[int32](len(h.records), none)}
	for i, rec := range h.records {
		if rec.producedAt != none {
			r.inOrder[rec.partition] = append(r.inOrder[rec.partition], int32(i))
		}
	}
	last := filled[int32](int(h.lanes), none)
	for _, records := range r.inOrder {
		slices.SortFunc(records, func(a, b int32) int { return cmp.Compare(h.records[a].offset, h.records[b].offset) })
		for _, i := range records {
			if lane := h.records[i].lane; lane != none {
				r.previous[i], last[lane] = last[lane], i
			}
		}
	}
	r.findFinishes()
	return r
}

func (r *replay) findFinishes() {
	never := len(r.events)
	r.finishedAt = filled(len(r.records), never)
	// decidedAt has for each record the earliest event that can have led to its dead letter.
	decidedAt := filled(len(r.records), none)
	for at, e := range r.events {
		if e.finishes() {
			r.finishedAt[e.subject] = min(r.finishedAt[e.subject], at)
		}
		// A record that breaks the connection may have no answer.
		if (e.kind == answered || e.kind == delivered && r.records[e.subject].bad) && decidedAt[e.subject] == none {
			decidedAt[e.subject] = at
		}
	}
	for i, rec := range r.records {
		if rec.foundDead {
			r.finishedAt[i] = min(r.finishedAt[i], max(decidedAt[i], int(rec.deadAfter)-1))
		}
	}
	r.storedAt = slices.Clone(r.finishedAt)
	for i, rec := range r.records {
		if rec.held {
			r.storedAt[i] = min(r.storedAt[i], int(rec.heldAfter)-1)
		}
	}
}

func (e event) finishes() bool {
	return e.kind == answered && e.outcome == Acked || e.kind == deadLettered || e.kind == discarded
}

// finished says whether a record was finished before the event with index at.
func (r *replay) finished(record int32, at int) bool { return r.finishedAt[record] < at }

// stored says whether a record was finished before an event, or safe in the dead-letter topic.
func (r *replay) stored(record int32, at int) bool { return r.storedAt[record] < at }

// overdue lists the records that were produced before event at, are not stored by then and have no excuse.
// It also says whether any record had one.
func (r *replay) overdue(at int) (records []int32, troubled bool) {
	held := make([]bool, len(r.records))
	for p, inOrder := range r.inOrder {
		for _, i := range inOrder {
			// A record that was skipped behind a stuck one does not free those behind it.
			held[i] = r.previous[i] != none && held[r.previous[i]]
			if r.stored(i, at) || int(r.records[i].producedAt) > at {
				continue
			}
			held[i] = held[i] || r.records[i].stuck || r.partitions[p].full
			if held[i] {
				troubled = true
			} else {
				records = append(records, i)
			}
		}
	}
	return records, troubled
}

func (r *replay) violate(format string, args ...any) {
	if r.violations++; r.violations <= examples {
		r.details += "\n\t" + fmt.Sprintf(format, args...)
	}
}

func filled[T any](n int, value T) []T { return slices.Repeat([]T{value}, n) }
