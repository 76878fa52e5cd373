package offsets

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// readers plays both reads of a log, its lanes, and the owners that take turns at it.
type readers struct {
	chain
	t       *testing.T
	tracker *Tracker
	now     time.Time
	// first and second are the reads' places in the log; second is -1 while that is not running.
	first, second int
	// lanes has the indexes of each key's held records. Null keys have none, but are in unordered.
	lanes     map[string][]int
	unordered []int
	// ahead is what the first read has kept and not yet added.
	ahead          []int
	reread, jumped int
}

func (r *readers) index(offset int64) int {
	i, _ := slices.BinarySearchFunc(r.log, offset, func(l logged, o int64) int { return int(l.offset - o) })
	return i
}

func (r *readers) hold(i int) {
	l := r.log[i]
	if l.finished {
		r.t.Fatalf("seed %d: %+v comes again", r.seed, l)
	}
	if l.key == nil {
		r.unordered = append(r.unordered, i)
	} else {
		r.lanes[string(l.key)] = append(r.lanes[string(l.key)], i)
	}
}

// fetch and add are the halves of the first read, between which the second may run.
func (r *readers) fetch() {
	for end := min(r.first+r.IntN(40), len(r.log)); r.first < end; r.first++ {
		if !r.tracker.Skips(r.log[r.first].offset, r.log[r.first].key) {
			r.ahead = append(r.ahead, r.first)
		}
	}
}

func (r *readers) add() {
	for _, i := range r.ahead {
		if _, unfinished := r.tracker.Add(r.log[i].offset, r.log[i].key, 0, 0); unfinished {
			r.hold(i)
		}
	}
	if r.ahead = nil; r.first > 0 {
		r.tracker.Pass(r.log[r.first-1].offset + 1)
	}
	if offset, _, ok := r.tracker.Jump(20, true); ok {
		r.first, r.jumped = r.index(offset), r.jumped+1
	}
}

func (r *readers) trim() {
	r.add()
	var offered []int64
	keep := 1 + r.IntN(3)
	for _, lane := range r.lanes {
		for _, i := range lane[min(keep, len(lane)):] {
			offered = append(offered, r.log[i].offset)
		}
	}
	gone := r.tracker.GiveUp(offered)
	for key, lane := range r.lanes {
		r.lanes[key] = slices.DeleteFunc(lane, func(i int) bool { return gone[r.log[i].offset] })
	}
}

func (r *readers) readAgain() {
	r.now = r.now.Add(time.Duration(r.IntN(500)) * time.Millisecond)
	plan := r.tracker.PlanReread(r.now, 1+r.IntN(30))
	if plan.Missing != 0 {
		r.t.Fatalf("seed %d: %d records are said to be missing", r.seed, plan.Missing)
	}
	if plan.Restart {
		r.second = r.index(plan.From)
	}
	if !plan.Running || r.second == len(r.log) {
		return
	}
	var wanted []Reading
	var indexes []int
	for end := min(r.second+1+r.IntN(40), len(r.log)); r.second < end; r.second++ {
		if l := r.log[r.second]; r.tracker.Wants(l.offset, l.key) {
			wanted, indexes = append(wanted, Reading{Offset: l.offset, Key: l.key}), append(indexes, r.second)
		}
	}
	var taken []int
	r.tracker.Refill(wanted, 0, r.log[r.second-1].offset+1, func(i int, _ Failure) { taken = append(taken, indexes[i]) })
	if r.IntN(10) == 0 {
		// Lanes are trimmed while these are on their way. The first read must not have anything for their keys.
		r.trim()
	}
	for _, i := range taken {
		r.hold(i)
		r.reread++
	}
}

// finish acks some of the records whose turn it is. The hot keys are slow.
func (r *readers) finish() {
	for _, key := range slices.Sorted(maps.Keys(r.lanes)) {
		lane := r.lanes[key]
		if len(lane) == 0 || r.IntN(3) > 0 {
			continue
		}
		l := &r.log[lane[0]]
		if i := slices.IndexFunc(r.log[:lane[0]], func(e logged) bool { return !e.finished && e.key != nil && string(e.key) == key }); i >= 0 {
			r.t.Fatalf("seed %d: %+v overtakes %+v", r.seed, *l, r.log[i])
		}
		r.tracker.Finish(l.offset)
		l.finished, r.lanes[key] = true, lane[1:]
	}
	for _, i := range r.unordered {
		r.tracker.Finish(r.log[i].offset)
		r.log[i].finished = true
	}
	r.unordered = nil
}

// commit requires that the state is exact, and returns it as a new owner would read it.
func (r *readers) commit() State {
	whole := r.tracker.Exact()
	state, _ := Decode(whole.Base, whole.Encode(1<<20))
	for _, l := range r.log {
		if state.Covers(l.offset, l.key) != l.finished {
			r.t.Fatalf("seed %d: the commit is wrong about %+v: %+v", r.seed, l, state)
		}
	}
	return state
}

func (r *readers) takeOver(from State) {
	r.tracker, r.first, r.lanes, r.unordered, r.ahead = NewTracker(from, 0), r.index(from.Base), map[string][]int{}, nil, nil
}

func TestKeysThatGiveUpRecordsGetEachOnceAndInOrder(t *testing.T) {
	var reread, jumped int
	for seed := range uint64(300) {
		r := &readers{Rand: rand.New(rand.NewPCG(seed, 4)), seed: seed, t: t}
		r.grow()
		r.takeOver(State{})
		for step := 0; slices.ContainsFunc(r.log, func(l logged) bool { return !l.finished }); step++ {
			if step > 20_000 {
				t.Fatalf("seed %d: stuck with %d cursors", seed, r.tracker.Cursors())
			}
			switch n := r.IntN(100); {
			case n < 1:
				r.takeOver(r.commit())
			case n < 2:
				r.commit()
			case n < 10:
				r.trim()
			case n < 25:
				r.fetch()
			case n < 40:
				r.add()
			case n < 75:
				r.readAgain()
			default:
				r.finish()
			}
		}
		reread, jumped = reread+r.reread, jumped+r.jumped
	}
	if reread < 10_000 || jumped < 100 {
		t.Errorf("only %d records were read again, after %d jumps", reread, jumped)
	}
}

// withBacklog returns a tracker whose key has given up all but the first of 100 records, which lie among finished ones.
func withBacklog(t *testing.T) *Tracker {
	t.Helper()
	tracker := NewTracker(State{}, 0)
	var waiting []int64
	for offset := int64(0); offset < 200; offset += 2 {
		tracker.Add(offset, []byte("hot"), 0, 0)
		tracker.Add(offset+1, []byte("other"), 0, 0)
		tracker.Finish(offset + 1)
		waiting = append(waiting, offset)
	}
	if gone := tracker.GiveUp(waiting[1:]); len(gone) != 99 || tracker.Done() != 100 {
		t.Fatalf("%d records were given up, and %d are done", len(gone), tracker.Done())
	}
	return tracker
}

func TestACursorWhoseRecordsAreGoneEndsAndCountsThem(t *testing.T) {
	tracker := withBacklog(t)
	tracker.Finish(0)
	if plan := tracker.PlanReread(time.Time{}, 10); !plan.Restart || plan.From != 2 {
		t.Fatalf("got %+v", plan)
	}
	tracker.Refill([]Reading{{Offset: 198, Key: []byte("hot")}}, 0, 200, func(int, Failure) {})
	plan := tracker.PlanReread(time.Time{}.Add(time.Second), 10)
	if base, _ := tracker.Base(); plan.Missing != 98 || plan.Running || tracker.Cursors() != 0 || base != 198 {
		t.Errorf("got %+v, with the base at %d", plan, base)
	}
}

func TestATruncationLeavesNoMarkOverACursorsRecords(t *testing.T) {
	tracker := withBacklog(t)
	tracker.Truncate(50)
	if s := tracker.Exact(); s.Covers(48, []byte("hot")) || !s.Covers(49, []byte("other")) || s.Covers(51, []byte("other")) {
		t.Errorf("got %+v", s)
	}
}

func TestAJumpKeepsTheCountsOfTheRecordsThatItPasses(t *testing.T) {
	failure := Failure{Offset: 7, Attempts: 3}
	tracker := NewTracker(State{
		Base: 7, Marks: []Range{{7, 5000}}, Waiting: []WaitingKey{{fingerprint([]byte("hot")), 7}}, Failing: []Failure{failure},
	}, 0)
	if _, _, ok := tracker.Jump(100, false); ok {
		t.Error("it jumped over a waiting key without a cursor")
	}
	if offset, _, _ := tracker.Jump(100, true); offset != 5000 || !slices.Equal(tracker.Exact().Failing, []Failure{failure}) {
		t.Fatalf("it jumped to %d, and would commit %+v", offset, tracker.Exact())
	}
	var got Failure
	tracker.PlanReread(time.Time{}, 10)
	if tracker.Refill([]Reading{{Offset: 7, Key: []byte("hot")}}, 0, 8, func(_ int, f Failure) { got = f }); got != failure {
		t.Errorf("the record came with %+v", got)
	}
}
