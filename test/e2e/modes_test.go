package e2e

import (
	"sync/atomic"
	"testing"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
)

func largestCall(s *harness.Scene) (records int) {
	for _, d := range s.App.Deliveries() {
		records = max(records, d.CallSize)
	}
	return records
}

func TestABrokenStreamLosesNothingAndReopens(t *testing.T) {
	inCases(t, map[string]harness.Answer{
		"connection": harness.Outage(harness.Crash), "error": harness.Status(500), "unavailable": harness.Status(503),
	}, func(t *testing.T, breakage harness.Answer) {
		s := harness.New(t, harness.Options{Mode: harness.GRPCStream, Partitions: 2})
		s.Produce(harness.Keyed(3000, 100)...)
		var seen atomic.Int64
		s.App.Handle(func(*harness.Record) harness.Answer {
			if n := seen.Add(1); n%700 == 0 && n < 3000 {
				return breakage
			}
			return harness.Ack
		})
		s.Start()
		s.Finish()
	})
}

func TestBatchesGrowToMaxRecordsAndNoFurther(t *testing.T) {
	inModes(t, harness.Batches, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode})
		s.Produce(harness.Keyed(5000, 1000)...)
		s.Start("batch.max_records: 100")
		s.Finish()
		if got := largestCall(s); got != 100 {
			t.Errorf("the largest batch had %d records, want 100", got)
		}
	})
}

func TestABatchWaitsForMoreRecordsUpToMaxWait(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Mode: harness.GRPCBatch})
	sidecar := s.Start("batch.max_wait: 4m", "batch.max_records: 3")
	for i, r := range harness.Keyed(3, 3) {
		s.Produce(r)
		s.Await("the sidecar to take the record", func() bool { return sidecar.Status().Consumed > uint64(i) })
	}
	s.Finish()
	if calls := s.App.Counts().Calls; calls != 1 {
		t.Errorf("three records came in %d calls, want 1", calls)
	}
}

func TestAFailedBatchIsSplitUntilOnlyItsBadRecordIsCharged(t *testing.T) {
	type failure struct {
		options harness.Options
		status  int
		cause   string
	}
	runs := promise.Rules{KeyRuns: true}
	inCases(t, map[string]failure{
		"500":           {harness.Options{Mode: harness.HTTPBatch}, 500, "exhausted"},
		"400":           {harness.Options{Mode: harness.GRPCBatch}, 400, "rejected"},
		"500 with runs": {harness.Options{Mode: harness.GRPCBatch, Rules: runs}, 500, "exhausted"},
		"400 with runs": {harness.Options{Mode: harness.HTTPBatch, Rules: runs}, 400, "rejected"},
	}, func(t *testing.T, c failure) {
		s := harness.New(t, c.options)
		bad := s.Produce(harness.Keyed(3000, 300)...)[2000]
		s.App.Handle(only(harness.Fault(harness.Status(c.status)), 2000))
		s.Start("retry.attempts: 2", noHolds)
		wantLetter(t, s.Finish(bad)[0], "cause", c.cause)
		for _, d := range s.App.Deliveries() {
			if d.Attempt > 1 && d.ID != bad {
				t.Fatalf("%v was charged for its neighbour", d.ID)
			}
		}
	})
}

func TestWhatFollowsAFailureInARunIsSentAgainAfterItAtNoCost(t *testing.T) {
	inCases(t, map[string]harness.Options{
		"key_runs":            {Mode: harness.GRPCBatch, Rules: promise.Rules{KeyRuns: true}},
		"ordering: partition": {Mode: harness.HTTPBatch, Rules: promise.Rules{ByPartition: true}},
	}, func(t *testing.T, options harness.Options) {
		s := harness.New(t, options)
		ids := s.Produce(harness.Keyed(1000, 2)...)
		s.App.Handle(func(r *harness.Record) harness.Answer {
			if r.Index() == 501 || r.Index()%100 == 50 && r.Attempt == 1 {
				return harness.Retry("no")
			}
			return harness.Ack
		})
		s.Start("retry.attempts: 2", noHolds)
		s.Finish(ids[501])
		if got := largestCall(s); got <= 2 {
			t.Errorf("the largest batch had %d records, so none held a run", got)
		}
		for _, d := range s.App.Deliveries() {
			if d.Attempt > 1 && d.Index() != 501 && d.Index()%100 != 50 {
				t.Fatalf("%v was charged for the record before it", d.ID)
			}
		}
	})
}

func TestBatchesShrinkToWhatAStockServerAccepts(t *testing.T) {
	t.Parallel()
	// This is Express's default limit.
	s := harness.New(t, harness.Options{Mode: harness.HTTPBatch, MaxBody: 100 << 10})
	records := padded(10_000, 2000, 300)
	records[5000].Value = make([]byte, 200<<10)
	large := s.Produce(records...)[5000]
	s.History.Bad(large)
	s.Start("retry.attempts: 1")
	s.Finish(large)
	if counts := s.App.Counts(); counts.Oversize == 0 || counts.Oversize > counts.Calls/2 || largestCall(s) < 50 {
		t.Errorf("%d calls were too large beside %d that were not, the largest with %d records", counts.Oversize, counts.Calls, largestCall(s))
	}
}

func TestRequestsStayUnderMaxRequest(t *testing.T) {
	inModes(t, []harness.Mode{harness.GRPCBatch, harness.GRPCStream, harness.HTTPBatch}, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, MaxBody: 64 << 10})
		s.Produce(padded(1000, 1000, 3000)...)
		sidecar := s.Start("target.max_request: 64KiB")
		s.Finish()
		for verdict, n := range sidecar.Status().Verdicts {
			if verdict != "ack" && n > 0 {
				t.Errorf("%d deliveries ended as %s", n, verdict)
			}
		}
	})
}
