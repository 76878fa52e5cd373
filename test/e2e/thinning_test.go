package e2e

import (
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/harness"
)

func TestMaxAgeSkipsOldRecordsAndCountsThem(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	records := harness.Keyed(100, 10)
	for _, r := range records[:60] {
		r.Timestamp = time.Now().Add(-2 * time.Hour)
	}
	for _, id := range s.Produce(records...)[:60] {
		s.History.Discarded(1, id)
	}
	sidecar := s.Start("max_age: 1h")
	s.Finish()
	if skipped := sidecar.Status().Skipped[record.TooOld]; skipped != 60 {
		t.Errorf("%d records are counted as too old, want 60", skipped)
	}
}

func TestMaxAgeIsJudgedWhenARecordsTurnComes(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	sidecar := s.Start("max_age: 1h")
	s.AwaitShared(sidecar)
	expiry, records := time.Now().Add(2*time.Second), harness.Keyed(2, 1)
	records[1].Timestamp = expiry.Add(-time.Hour)
	s.App.Handle(func(r *harness.Record) harness.Answer {
		r.Sleep(time.Until(expiry) + 10*time.Millisecond)
		return harness.Ack
	})
	s.Produce(records...)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	if got := s.App.Counts().Deliveries; got != 1 {
		t.Errorf("the app got %d records, want only the one that was in time", got)
	}
}

func TestKeepLatestEndsWithEachKeysLastValueInAFractionOfTheCalls(t *testing.T) {
	inModes(t, []harness.Mode{harness.GRPCSingle, harness.GRPCBatch}, func(t *testing.T, mode harness.Mode) {
		updates, keys := harness.Scaled(50_000, 1_000_000), harness.Scaled(100, 1000)
		s := harness.New(t, harness.Options{Mode: mode, Partitions: 4})
		s.Kafka.Produce(s.Topic, harness.Keyed(updates, keys)...)
		s.App.Handle(func(r *harness.Record) harness.Answer {
			r.Sleep(200 * time.Millisecond / time.Duration(r.CallSize))
			return harness.Ack
		})
		sidecar := s.Start("keep_latest: true")
		s.Kafka.AwaitNoLag(s.Group, s.Topic)
		deliveries, last := s.App.Deliveries(), map[string]int{}
		for _, d := range deliveries {
			if before, ok := last[string(d.Key)]; ok && d.Index() <= before {
				t.Fatalf("%s got update %d after %d", d.Key, d.Index(), before)
			}
			last[string(d.Key)] = d.Index()
		}
		for key, update := range last {
			if update < updates-keys {
				t.Fatalf("%s ended at update %d", key, update)
			}
		}
		skipped := int(sidecar.Status().Skipped[record.Superseded])
		t.Logf("%d deliveries for %d updates", len(deliveries), updates)
		if len(last) != keys || len(deliveries) > updates/5 || skipped+len(deliveries) != updates {
			t.Errorf("%d keys got %d deliveries, and %d were skipped", len(last), len(deliveries), skipped)
		}
	})
}

func TestRateLimitHoldsInEveryMode(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode})
		s.Produce(harness.Keyed(300, 300)...)
		began := time.Now()
		s.Start("rate_limit: 100")
		s.Finish()
		// A second's worth may go at once. A busy machine only makes it slower.
		if took := s.App.Deliveries()[299].At.Sub(began); took < 1900*time.Millisecond {
			t.Errorf("300 records took %v at 100 a second", took)
		}
	})
}
