package e2e

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
)

// stuckScene has an app that is busy for the first record.
func stuckScene(t *testing.T, settings ...string) *harness.Scene {
	t.Helper()
	s := harness.New(t, harness.Options{Mode: harness.GRPCBatch, Rules: promise.Rules{KeyRuns: true}, Settings: settings})
	s.App.Handle(only(harness.Busy(100*time.Millisecond), 0))
	return s
}

// everyThirdStuck gives every third record the first one's key. Marks alone can list some 6,000 of those.
func everyThirdStuck(n int) []*kgo.Record {
	records := harness.Keyed(n, 999)
	for i := 0; i < n; i += 3 {
		records[i].Key = []byte("stuck")
	}
	return records
}

func TestAcksAmongAStuckKeysRecordsSurviveAHandoverAndACrash(t *testing.T) {
	t.Parallel()
	const perOwner, waiting = 45_000, 15_000
	s, records := stuckScene(t, staticMember), everyThirdStuck(2*perOwner)

	s.Produce(records[:perOwner]...)
	stopped := s.Start()
	s.AwaitAcked(perOwner - waiting)
	stopped.Stop()

	s.Produce(records[perOwner:]...)
	killed := s.Start()
	s.AwaitAcked(2 * (perOwner - waiting))
	s.Await("the acks to be committed", func() bool {
		commit := s.Commit(0)
		for _, r := range records {
			if commit.Covers(r.Offset, r.Key) == (string(r.Key) == "stuck") {
				return false
			}
		}
		return true
	})
	killed.Kill()

	s.App.Handle(nil)
	s.Start()
	s.Finish()
	if acks := s.App.Counts().Acks; acks != len(records) {
		t.Errorf("the app acked %d times, want once for each of the %d records", acks, len(records))
	}
}

func TestARuleThatSkipsSomeOfAStuckKeysRecordsCausesNoRepeats(t *testing.T) {
	t.Parallel()
	const total, waiting = 45_000, 15_000
	s := stuckScene(t, `rules: [{when: "offset % 300 == 297", then: skip}]`)
	for _, id := range s.Produce(everyThirdStuck(total)...) {
		if id.Offset%300 == 297 {
			s.History.Discarded(0, id)
		}
	}
	stopped := s.Start()
	s.AwaitAcked(total - waiting)
	stopped.Stop()
	s.App.Handle(nil)
	s.Start()
	s.Finish()
	if acks, want := s.App.Counts().Acks, total-total/300; acks != want {
		t.Errorf("the app acked %d times, want %d", acks, want)
	}
}
