package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
)

// quickAttempts has a quick run spend a record's attempts in seconds. The default eight take two minutes.
var quickAttempts = harness.Scaled([]string{"retry.attempts: 3"}, nil)

// awaitDeliveries waits until the app has had a record n times, however long its backoffs are together.
func awaitDeliveries(s *harness.Scene, id promise.ID, n int) {
	for i := range n {
		s.Await("the record's next try", func() bool { return len(s.App.DeliveriesOf(id)) > i })
	}
}

func TestALoneBadRecordIsDeadLetteredOnSchedule(t *testing.T) {
	type schedule struct {
		code, tries int
		least, most time.Duration
	}
	inModesAndCases(t, map[string]schedule{
		// The waits are 1, 2, 4, 8, 16, 32 and 60 s, less up to a fifth.
		"500": {500, harness.Scaled(3, 8), harness.Scaled(2400*time.Millisecond, 98*time.Second), 128 * time.Second},
		"400": {400, 1, 0, 5 * time.Second},
	}, func(t *testing.T, mode harness.Mode, c schedule) {
		s := onDefaults(t, harness.Options{Mode: mode, Settings: quickAttempts})
		s.App.Handle(forTroubled(blaming(mode, c.code)))
		startAndJoin(s)
		bad := s.Produce(troubledRecords(1)...)[0]
		awaitDeliveries(s, bad, c.tries)
		took := s.Finish(bad)[0].Timestamp.Sub(s.App.DeliveriesOf(bad)[0].At)
		if within(t, "it was a dead letter", took, c.most); took < c.least-time.Millisecond {
			t.Errorf("want at least %v", c.least)
		}
	})
}

func TestARecordThatKillsTheAppOrAWorkerAmongOthersIsTheOnlyDeadLetter(t *testing.T) {
	type death struct {
		answer harness.Answer
		after  time.Duration
	}
	inModesAndCases(t, map[string]death{
		"app": {harness.Crash, 0}, "app, slowly": {harness.Crash, 500 * time.Millisecond}, "worker": {harness.Disconnect, 0},
	}, func(t *testing.T, mode harness.Mode, c death) {
		s := onDefaults(t, harness.Options{Mode: mode, Partitions: 2})
		s.App.Handle(func(r *harness.Record) harness.Answer {
			if !isTroubled(r) {
				return taking(time.Millisecond)(r)
			}
			r.Sleep(c.after)
			return c.answer
		})
		startAndJoin(s)
		_, stop := s.Feed(50, 100)
		killer := s.Produce(append(troubledRecords(1), harness.Keyed(harness.Scaled(50, 1000), 100)...)...)[0]
		s.History.Bad(killer)
		s.Await("a dead letter", func() bool { return lettersSoFar(s) > 0 })
		stop()
		wantLetter(t, s.Finish(killer)[0], "cause", "crashed")
	})
}

func TestTwoBadRecordsOnAnIdleTopicWaitForAnAckAndStatusSaysSo(t *testing.T) {
	inModes(t, harness.Singles, func(t *testing.T, mode harness.Mode) {
		s := onDefaults(t, harness.Options{Mode: mode})
		s.App.Handle(forTroubled(blaming(mode, 400)))
		bad := s.Produce(troubledRecords(2)...)
		sidecar := s.Start()
		awaitDiagnosis(t, "stuck_record", sidecar)
		out := operate(t, "status", controlFlag(sidecar))
		for _, says := range []string{"Bad Request", "at least 2", "until the app acks another record", "pushka skip"} {
			if !strings.Contains(strings.Join(strings.Fields(out), " "), says) {
				t.Errorf("status does not say %q:\n%s", says, out)
			}
		}
		if n := lettersSoFar(s); n > 0 {
			t.Errorf("%d dead letters with no ack", n)
		}
		s.Produce(harness.Keyed(1, 1)...)
		s.Finish(bad...)
	})
}

func TestARedriveOfSeveralLettersThatStillFailComesToAnEnd(t *testing.T) {
	inModesAndCases(t, map[string]int{"500": 500, "400": 400}, func(t *testing.T, mode harness.Mode, code int) {
		// A command has to end within the test's patience, which the default attempts outlast.
		s := onDefaults(t, harness.Options{Mode: mode, Unchecked: true, Settings: []string{"retry.attempts: 3"}})
		const letters = 6
		storeLetters(s, 1, letters, letters)
		s.App.Handle(always(blaming(mode, code)))
		config := s.Config()
		if out := dlqCommand(t, 0, config, "redrive").Stdout; !strings.Contains(out, "6 dead-lettered again") {
			t.Errorf("it printed %s", out)
		}
		expectStates(t, config, letters, letters)
	})
}
