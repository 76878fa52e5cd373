package offsets

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

// twins are two keys with one fingerprint.
var twins = [2][]byte{[]byte("hwpvcnxfu"), []byte("uxrhrvmwn")}

type logged struct {
	offset int64
	key    []byte
	epoch  int32
	// finished says that some owner finished it, and known that the present owner knows.
	finished, known bool
	// filtered says that the present owner finished it with Filter.
	filtered bool
}

// chain is a partition that passes from owner to owner.
type chain struct {
	*rand.Rand
	seed  uint64
	log   []logged
	epoch int32
}

// grow fills the log with gaps and with keys that are hot, rare, null, empty or twins.
func (c *chain) grow() {
	for len(c.log) < 600 {
		hot, rare := strconv.AppendInt(nil, c.Int64N(3), 10), strconv.AppendInt(nil, c.Int64N(200), 10)
		r := logged{key: [][]byte{hot, hot, hot, rare, rare, rare, nil, {}, twins[c.IntN(2)]}[c.IntN(9)]}
		if len(c.log) > 0 {
			r.offset = c.log[len(c.log)-1].offset + 1 + c.Int64N(3)*(c.Int64N(8)/7)
		}
		if c.IntN(200) == 0 {
			c.epoch++
		}
		r.epoch = c.epoch
		c.log = append(c.log, r)
	}
}

// own reads some of the log and finishes some of that, in any order. Some keys are stuck, from the start or
// from later on, and a few records get past the stuck ones of their key.
func (c *chain) own(t *testing.T, from State) *Tracker {
	t.Helper()
	tracker, stuckFrom := NewTracker(from, -1), map[string]int64{}
	for _, key := range []string{"0", "1", "2", "", string(twins[0])} {
		stuckFrom[key] = c.Int64N(3) * c.Int64N(500)
	}
	var pending []*logged
	for i := range c.log[:c.IntN(len(c.log)+1)] {
		r := &c.log[i]
		if r.offset < from.Base {
			continue
		}
		if _, unfinished := tracker.Add(r.offset, r.key, r.epoch, 0); unfinished == r.known {
			t.Fatalf("seed %d: the tracker takes %+v for unfinished: %v", c.seed, *r, unfinished)
		} else if unfinished && c.IntN(40) == 0 {
			tracker.Filter(r.offset)
			r.finished, r.known, r.filtered = true, true, true
		} else if unfinished {
			pending = append(pending, r)
		}
	}
	for _, i := range c.Perm(len(pending)) {
		r := pending[i]
		if at, stuck := stuckFrom[string(r.key)]; c.IntN(100) == 0 || (!stuck || r.offset < at) && c.IntN(30) > 0 {
			tracker.Finish(r.offset)
			r.finished, r.known = true, true
		}
		if c.IntN(100) == 0 {
			tracker.sweep()
		}
	}
	return tracker
}

// A commit that is exact up to its end also keeps every lane in order, however lanes are drawn.
func TestEveryCommitInAChainOfOwnersIsExactAsFarAsItReaches(t *testing.T) {
	withKeys := 0
	for seed := range uint64(1500) {
		c := chain{Rand: rand.New(rand.NewPCG(seed, 3)), seed: seed}
		c.grow()
		state := State{Epoch: -1}
		for range 8 {
			limit := []int{DefaultLimit, c.IntN(60), 60 + c.IntN(100), 60 + c.IntN(100)}[c.IntN(4)]
			whole := c.own(t, state).State(limit)
			state, _ = Decode(whole.Base, whole.Encode(limit))
			withKeys += min(len(state.Waiting), 1)
			for i := range c.log {
				r := &c.log[i]
				covered := state.Covers(r.offset, r.key) && (r.offset < state.Base || r.epoch <= state.Epoch)
				switch {
				case covered && !r.finished:
					t.Fatalf("seed %d: the commit covers unfinished %+v", seed, *r)
				case covered != r.known && !r.filtered && (r.offset < state.end() || limit == DefaultLimit):
					t.Fatalf("seed %d: the commit reaches %d, and is wrong about %+v", seed, state.end(), *r)
				}
				r.known, r.filtered = covered, false
			}
			if cut := c.IntN(8 * len(c.log)); cut < len(c.log) && c.log[cut].offset >= state.Base {
				// A new leader has lost the end of the log, and writes other records there.
				c.log, c.epoch = c.log[:cut], c.epoch+1
				c.grow()
			}
		}
	}
	if withKeys < 500 {
		t.Errorf("only %d commits named a waiting key", withKeys)
	}
}

// interleave adds records from Next to end. Every second has one of the stuck keys, and the others finish.
func interleave(tracker *Tracker, end int64, stuck ...[]byte) {
	for offset := tracker.Next(); offset < end; offset++ {
		if offset%2 == 0 {
			tracker.Add(offset, stuck[int(offset/2)%len(stuck)], 0, 0)
		} else {
			tracker.Add(offset, strconv.AppendInt(nil, offset, 10), 0, 0)
			tracker.Finish(offset)
		}
	}
}

func committed(tracker *Tracker) State {
	s := tracker.State(DefaultLimit)
	s, _ = Decode(s.Base, s.Encode(DefaultLimit))
	return s
}

func TestHundredsOfStuckKeysFitHoweverManyRecordsWait(t *testing.T) {
	for _, keys := range []int{1, 500} {
		stuck := make([][]byte, keys)
		for i := range stuck {
			stuck[i] = []byte("stuck-" + strconv.Itoa(i))
		}
		tracker := NewTracker(State{}, -1)
		interleave(tracker, 200_000, stuck...)
		if s := committed(tracker); len(s.Waiting) != keys || !slices.Equal(s.Marks, []Range{{1, 200_000}}) {
			t.Errorf("%d stuck keys: %d are named, with %d marks up to %d", keys, len(s.Waiting), len(s.Marks), s.end())
		}
	}
}

func TestKeysAreNamedOnlyWhenTheMarksOverflow(t *testing.T) {
	tracker := NewTracker(State{}, -1)
	interleave(tracker, 10_000, []byte("stuck"))
	if s := committed(tracker); len(s.Waiting) > 0 || s.end() != 10_000 {
		t.Errorf("%d keys are named, and the marks reach %d", len(s.Waiting), s.end())
	}
}

func TestAKeyThatSharesAFingerprintWithAStuckOneCostsOnlyRoom(t *testing.T) {
	if fingerprint(twins[0]) != fingerprint(twins[1]) {
		t.Fatal("the twins have different fingerprints")
	}
	tracker := NewTracker(State{}, -1)
	interleave(tracker, 1000, twins[0])
	tracker.Add(1000, twins[1], 0, 0)
	tracker.Finish(1000)
	interleave(tracker, 100_000, twins[0])
	s := committed(tracker)
	if s.Covers(998, twins[0]) || !s.Covers(1000, twins[1]) || s.Covers(1002, twins[0]) || s.end() != 100_000 {
		t.Errorf("waiting %v, with %d marks up to %d", s.Waiting, len(s.Marks), s.end())
	}
}

func TestAWaitingKeyIsCarriedThroughOwnersThatReadOnlyPartOfIt(t *testing.T) {
	key := []byte("stuck")
	tracker := NewTracker(State{}, -1)
	interleave(tracker, 100_000, key)
	for _, read := range []int64{0, 60_000, 10} {
		tracker = NewTracker(committed(tracker), 0)
		interleave(tracker, read, key)
		if done, stored := tracker.Done(), committed(tracker).FinishedAbove(); done != 50_000 || stored != done {
			t.Errorf("after reading to %d, %d offsets are finished and the commit says %d; want 50,000", read, done, stored)
		}
	}
	tracker.Finish(0)
	s := committed(tracker)
	if s.Base != 2 || !slices.Equal(s.Marks, []Range{{3, 100_000}}) || !slices.Equal(s.Waiting, []WaitingKey{{fingerprint(key), 2}}) {
		t.Errorf("got %+v", s)
	}
}
