package offsets

import (
	"reflect"
	"testing"
)

func TestAReportKeepsOpening(t *testing.T) {
	const stored = "pushkaR:AAAAA1nIW8sAfTOA8EaAQA"
	want := Report{Until: 1798900600, Running: []int64{1007}, Finished: []int64{1000}}
	if got, ok := DecodeReport(stored); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := want.Encode(); got != stored {
		t.Errorf("encoded as %s", got)
	}
	for _, other := range []string{"", stored[:len(stored)-1], State{Base: 7}.Encode(DefaultLimit)} {
		if got, ok := DecodeReport(other); ok {
			t.Errorf("%q was read as %+v", other, got)
		}
	}
	if got, ok := Decode(want.Until, stored); ok {
		t.Errorf("a report was read as the commit %+v", got)
	}
}

// A late ack finishes whatever record has that offset, so it must not reach one that replaced the acked one.
func TestAHandoverDoesNotCoverRecordsOfALaterEpoch(t *testing.T) {
	tracker := NewTracker(State{Base: 10, Epoch: 2, Handovers: []Handover{{Offsets: []int64{10, 11}}}}, 2)
	tracker.Add(10, nil, 2, 0)
	tracker.Add(11, nil, 3, 0)
	if !tracker.RunsElsewhere(10) || tracker.RunsElsewhere(11) {
		t.Errorf("these run elsewhere: %+v", tracker.Handovers())
	}
}

func TestRecordsAreNotHandedOverBeyondTheMarksThatFit(t *testing.T) {
	tracker := NewTracker(State{}, -1)
	for offset := range int64(2000) {
		if tracker.Add(offset, nil, 0, 0); offset%2 == 1 {
			tracker.Finish(offset)
		}
	}
	const limit = 200
	tracker.HandOver(Handover{Offsets: []int64{0, 1990}})
	if got, _ := Decode(0, tracker.State(limit).Encode(limit)); !reflect.DeepEqual(got.Handovers, []Handover{{Offsets: []int64{0}}}) {
		t.Errorf("the commit has %+v", got.Handovers)
	}
}

func FuzzDecodeReport(f *testing.F) {
	_, data, _ := unseal(Report{Until: 5, Running: []int64{1, 9}, Finished: []int64{4}}.Encode())
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		report, ok := DecodeReport(seal(reportVersion, data))
		if again, _ := DecodeReport(report.Encode()); ok && !reflect.DeepEqual(again, report) {
			t.Fatalf("%+v came back as %+v", report, again)
		}
	})
}

func TestARecordBehindACursorStillRunsElsewhere(t *testing.T) {
	want := []Handover{{Offsets: []int64{10}}}
	tracker := NewTracker(State{Marks: []Range{{0, 5000}}, Waiting: []WaitingKey{{fingerprint([]byte("hot")), 10}}, Handovers: want}, 0)
	if _, _, jumped := tracker.Jump(1, true); !jumped || !reflect.DeepEqual(committed(tracker).Handovers, want) {
		t.Errorf("jumped: %v, and the commit has %+v", jumped, committed(tracker).Handovers)
	}
}
