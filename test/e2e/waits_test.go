package e2e

import (
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/harness"
)

// replace puts a new sidecar in another's place: in even rounds by a restart, and in odd ones by a handover.
func replace(s *harness.Scene, old *harness.Sidecar, round int) *harness.Sidecar {
	if round%2 == 0 {
		old.Stop()
		return s.Start()
	}
	next := s.Start()
	s.AwaitShared(old, next)
	old.Stop()
	return next
}

func TestBackoffAndRetryAfterOutlastRestartsAndHandovers(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := onDefaults(t, harness.Options{Mode: mode, Settings: []string{"retry.attempts: 4", "retry.backoff: 1h", "retry.max_backoff: 1h"}})
		s.App.Handle(func(r *harness.Record) harness.Answer {
			return map[string]harness.Answer{"!0": harness.Retry("no such customer"), "!1": harness.Busy(time.Hour)}[string(r.Key)]
		})
		waiting := s.Produce(troubledRecords(2)...)
		sidecar := s.Start()
		for round := range harness.Scaled(3, 5) {
			if round > 0 {
				sidecar = replace(s, sidecar, round)
			}
			s.Produce(harness.Keyed(1, 1)...)
			s.AwaitAcked(round + 1)
			s.Await("both records to wait", func() bool { return sidecar.Status().Backoff == len(waiting) })
		}
		for _, id := range waiting {
			if s.History.Stuck(id); len(s.App.DeliveriesOf(id)) != 1 {
				t.Errorf("the app got %v %d times", id, len(s.App.DeliveriesOf(id)))
			}
		}
		if letters := s.Check(); len(letters) > 0 {
			t.Errorf("%d dead letters", len(letters))
		}
	})
}

// The last try comes when max_elapsed ends. A member that counted from its own start would make one more.
func TestMaxElapsedOutlastsRestartsAndHandovers(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		elapsed := harness.Scaled(4*time.Second, time.Minute)
		s := onDefaults(t, harness.Options{Mode: mode, Settings: []string{
			"retry.max_elapsed: " + elapsed.String(), "retry.backoff: 1h", "retry.max_backoff: 1h", noHolds,
		}})
		s.App.Handle(always(harness.Retry("no such customer")))
		bad := s.Produce(troubledRecords(1)...)[0]
		sidecar := s.Start()
		awaitDeliveries(s, bad, 1)
		for round := range harness.Scaled(2, 4) {
			sidecar = replace(s, sidecar, round)
		}
		letter := s.Finish(bad)[0]
		wantLetter(t, letter, "attempts", "2")
		took := letter.Timestamp.Sub(s.App.DeliveriesOf(bad)[0].At)
		if within(t, "it was a dead letter", took, elapsed+5*time.Second); took < elapsed-time.Millisecond {
			t.Errorf("want at least %v", elapsed)
		}
	})
}
