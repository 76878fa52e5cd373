package offsets

import (
	"slices"
	"testing"
)

func TestMarksDoNotCoverRecordsOfALaterEpoch(t *testing.T) {
	tracker := NewTracker(State{Base: 10, Epoch: 2, Marks: []Range{{11, 20}}, Failing: []Failure{{Offset: 20, Attempts: 5, Crashes: 0}}}, 2)
	if _, pending := tracker.Add(11, nil, 2, 0); pending {
		t.Error("a marked record of the same epoch is repeated")
	}
	if _, pending := tracker.Add(12, nil, 3, 0); !pending {
		t.Error("a record written after a truncation is taken for finished")
	}
	if s := tracker.State(DefaultLimit); len(s.Marks)+len(s.Failing) > 0 {
		t.Errorf("stale knowledge is carried forward: %+v", s)
	}
}

func TestCountsFollowARecordFromOwnerToOwnerUntilItIsFinished(t *testing.T) {
	want := Failure{Offset: 5, Attempts: 3, Crashes: 1}
	first := NewTracker(State{Base: 5}, -1)
	first.Add(5, nil, 0, 0)
	first.Fail(want)
	idle := NewTracker(first.State(DefaultLimit), 0)
	last := NewTracker(idle.State(DefaultLimit), 0)
	if got, _ := last.Add(5, nil, 0, 0); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	last.Finish(5)
	if s := last.State(DefaultLimit); s.Base != 6 || len(s.Failing) > 0 {
		t.Errorf("after the finish: %+v", s)
	}
}

func TestTrailingMarkersAreCommittedOnlyOnceNothingIsPending(t *testing.T) {
	tracker := NewTracker(State{}, -1)
	tracker.Add(0, nil, 0, 0)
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
	tracker.Add(0, nil, 0, 0)
	const records = 1_000_000
	for offset := int64(1); offset < records; offset++ {
		tracker.Add(offset, nil, 0, 0)
		tracker.Finish(offset)
	}
	if s := tracker.State(DefaultLimit); cap(tracker.held) > 5000 || !slices.Equal(s.Marks, []Range{{1, records}}) {
		t.Errorf("room for %d entries, state %+v", cap(tracker.held), s)
	}
}
