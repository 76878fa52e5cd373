package offsets

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// A partition with gaps passes from owner to owner, each of which reads some of it, finishes some of
// that and commits under a random limit.
func TestNoChainOfOwnersMakesAnUnfinishedRecordLookFinished(t *testing.T) {
	for seed := range uint64(500) {
		rng := rand.New(rand.NewPCG(seed, 3))
		var log []int64
		for offset := int64(0); len(log) < 300; offset += 1 + rng.Int64N(3)*rng.Int64N(2) {
			log = append(log, offset)
		}
		roomy := seed%2 == 0
		finished := map[int64]bool{}
		state := State{Epoch: -1}
		for range 8 {
			tracker := NewTracker(state, -1)
			first, _ := slices.BinarySearch(log, state.Base)
			for _, offset := range log[first : first+rng.IntN(len(log)-first+1)] {
				_, pending := tracker.Add(offset, int32(offset/100), 0)
				if pending && roomy && finished[offset] {
					t.Fatalf("seed %d: offset %d is repeated although the metadata had room", seed, offset)
				}
				if pending && rng.IntN(3) > 0 {
					tracker.Finish(offset)
					finished[offset] = true
				}
			}
			limit := rng.IntN(60)
			if roomy {
				limit = DefaultLimit
			}
			base, _ := tracker.Base()
			state, _ = Decode(base, tracker.State().Encode(limit))
			for _, offset := range log {
				if state.Finished(offset) && !finished[offset] {
					t.Fatalf("seed %d: the commit covers unfinished offset %d", seed, offset)
				}
			}
		}
	}
}

func TestMarksDoNotCoverRecordsOfALaterEpoch(t *testing.T) {
	tracker := NewTracker(State{Base: 10, Epoch: 2, Marks: []Range{{11, 20}}, Failing: []Failure{{20, 5, 0}}}, 2)
	if _, pending := tracker.Add(11, 2, 0); pending {
		t.Error("a marked record of the same epoch is repeated")
	}
	if _, pending := tracker.Add(12, 3, 0); !pending {
		t.Error("a record written after a truncation is taken for finished")
	}
	if s := tracker.State(); len(s.Marks)+len(s.Failing) > 0 {
		t.Errorf("stale knowledge is carried forward: %+v", s)
	}
}

func TestCountsFollowARecordFromOwnerToOwnerUntilItIsFinished(t *testing.T) {
	want := Failure{Offset: 5, Attempts: 3, Crashes: 1}
	first := NewTracker(State{Base: 5}, -1)
	first.Add(5, 0, 0)
	first.Fail(want)
	idle := NewTracker(first.State(), 0)
	last := NewTracker(idle.State(), 0)
	if got, _ := last.Add(5, 0, 0); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	last.Finish(5)
	if s := last.State(); s.Base != 6 || len(s.Failing) > 0 {
		t.Errorf("after the finish: %+v", s)
	}
}

func TestTrailingMarkersAreCommittedOnlyOnceNothingIsPending(t *testing.T) {
	tracker := NewTracker(State{}, -1)
	tracker.Add(0, 0, 0)
	tracker.Pass(4)
	if base, _ := tracker.Base(); base != 0 {
		t.Errorf("base %d passes a pending record", base)
	}
	tracker.Finish(0)
	if base, _ := tracker.Base(); base != 4 {
		t.Errorf("base is %d, want 4", base)
	}
}

func TestOneStuckRecordCostsNoMemoryForThoseBehindIt(t *testing.T) {
	tracker := NewTracker(State{}, -1)
	tracker.Add(0, 0, 0)
	const records = 1_000_000
	for offset := int64(1); offset < records; offset++ {
		tracker.Add(offset, 0, 0)
		tracker.Finish(offset)
	}
	if s := tracker.State(); cap(tracker.held) > 5000 || !slices.Equal(s.Marks, []Range{{1, records}}) {
		t.Errorf("room for %d entries, state %+v", cap(tracker.held), s)
	}
}
