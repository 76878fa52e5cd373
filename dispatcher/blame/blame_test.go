package blame

import (
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
)

var threeAttempts = config.Retry{Attempts: 3, Backoff: time.Second, MaxBackoff: time.Minute, OutageGuard: true}

// script feeds a judge one delivery a second.
type script struct {
	*Judge
	now    time.Time
	lastID uint64
}

func newScript(policy config.Retry) *script {
	return &script{Judge: New(policy, false, 1), now: time.Unix(1e9, 0)}
}

func (s *script) next() { s.now, s.lastID = s.now.Add(time.Second), s.lastID+1 }

func (s *script) ack() {
	s.next()
	s.Acked(1, s.lastID, s.now)
}

func (s *script) try(h *History, try Try) Decision {
	s.next()
	try.LastID, try.Load = s.lastID, max(try.Load, 1)
	d := s.Failed(h, try, s.now)
	if d.Cause != "" {
		s.Forget(h)
	}
	return d
}

func (s *script) fail(h *History, kind verdict.Kind) Decision { return s.try(h, Try{Kind: kind}) }

func (s *script) failAfterAck(h *History, kind verdict.Kind) Decision {
	s.ack()
	return s.try(h, Try{Kind: kind, AfterAck: true})
}

// failInTurn fails each record so many times, or until it is a dead letter, and counts the letters.
func (s *script) failInTurn(records []History, kind verdict.Kind, rounds int) int {
	dead := map[int]bool{}
	for range rounds {
		for i := range records {
			if !dead[i] && s.fail(&records[i], kind).Cause != "" {
				dead[i] = true
			}
		}
	}
	return len(dead)
}

func TestFailuresAfterAcksEndInADeadLetter(t *testing.T) {
	for kind, want := range map[verdict.Kind]struct {
		tries int
		cause record.Cause
	}{
		verdict.Permanent: {1, record.Rejected}, verdict.Reject: {2, record.Rejected}, verdict.Oversize: {2, record.TooLarge},
		verdict.Retry: {3, record.Exhausted}, verdict.Timeout: {3, record.Exhausted}, verdict.Broken: {3, record.Crashed},
		verdict.Misrouted: {4, record.Exhausted}, verdict.Busy: {100, ""},
	} {
		s, h, tries, cause := newScript(threeAttempts), new(History), 0, record.Cause("")
		for ; cause == "" && tries < 100; tries++ {
			cause = s.failAfterAck(h, kind).Cause
		}
		if tries != want.tries || cause != want.cause {
			t.Errorf("%s: %q after %d tries, want %+v", kind, cause, tries, want)
		}
	}
}

func TestWhileSeveralRecordsFailAndNoneIsAckedNothingCounts(t *testing.T) {
	for _, kind := range []verdict.Kind{verdict.Retry, verdict.Timeout, verdict.Reject, verdict.Broken, verdict.Misrouted} {
		records := make([]History, 2)
		if dead := newScript(threeAttempts).failInTurn(records, kind, 100); dead > 0 || !records[0].AwaitsAck() {
			t.Errorf("%s: %d dead letters, with %+v", kind, dead, records[0])
		}
	}
}

func TestALoneRecordIsChargedWithNoAckUnlessItIsMisrouted(t *testing.T) {
	for kind, want := range map[verdict.Kind]int{verdict.Retry: 1, verdict.Reject: 1, verdict.Misrouted: 0} {
		if dead := newScript(threeAttempts).failInTurn(make([]History, 1), kind, 3); dead != want {
			t.Errorf("%s: %d dead letters", kind, dead)
		}
	}
}

func TestOnlyAFewLoneRejectsInARowAreBelieved(t *testing.T) {
	s, dead := newScript(threeAttempts), 0
	for range mostUnconfirmed + 1 {
		dead += s.failInTurn(make([]History, 1), verdict.Reject, 2)
	}
	if dead != mostUnconfirmed {
		t.Errorf("%d dead letters", dead)
	}
}

func TestRecordsThatBeganToFailAmongAcksAreChargedOnceAcksStop(t *testing.T) {
	s, records := newScript(threeAttempts), make([]History, 20)
	s.failInTurn(records, verdict.Retry, 1)
	for range records {
		s.ack()
	}
	if dead := s.failInTurn(records, verdict.Retry, 4); dead != len(records) {
		t.Errorf("%d dead letters", dead)
	}
}

func TestOneAckInAnOutageCostsNoRecord(t *testing.T) {
	s, records := newScript(threeAttempts), make([]History, 20)
	s.failInTurn(records, verdict.Retry, 1)
	s.ack()
	if dead := s.failInTurn(records, verdict.Retry, 100); dead > 0 {
		t.Errorf("%d dead letters", dead)
	}
}

func TestAFailureThatABatchSharesCostsNothing(t *testing.T) {
	s, h := newScript(threeAttempts), new(History)
	for range 10 {
		s.try(h, Try{Kind: verdict.Retry, Shared: true, AfterAck: true})
	}
	if h.Stored() != (record.Failures{}) {
		t.Errorf("got %+v", h.Stored())
	}
}

func TestARecordThatBreaksCallsAmongOthersEndsUpAloneAndUncharged(t *testing.T) {
	s, h := newScript(threeAttempts), new(History)
	for _, load := range []int{100, 100, groupSize, 2, 2, 2} {
		s.try(h, Try{Kind: verdict.Broken, AfterAck: true, Load: load})
	}
	if h.MaxLoad() != 1 || h.Stored().Attempts > 0 {
		t.Errorf("got %+v", h.Stored())
	}
}

func TestAfterARejectHasHealedTheNextIsNotBelievedEarly(t *testing.T) {
	s, healed, h := newScript(threeAttempts), new(History), new(History)
	s.fail(healed, verdict.Reject)
	s.Healed(healed, s.now)
	s.failAfterAck(h, verdict.Reject)
	if d := s.failAfterAck(h, verdict.Reject); d.Cause != "" {
		t.Errorf("got %+v", d)
	}
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	s, h := newScript(config.Retry{Backoff: time.Second, MaxBackoff: 5 * time.Second, OutageGuard: true}), new(History)
	for _, seconds := range []int{1, 2, 4, 5, 5} {
		if got, want := s.failAfterAck(h, verdict.Retry).Wait, time.Duration(seconds)*time.Second; got > want || got < want*4/5 {
			t.Errorf("a wait of %s, want %s less up to a fifth", got, want)
		}
	}
}

func TestTheNextOwnerWaitsOutRetryAfterWhateverItsMaxBackoff(t *testing.T) {
	s, h := newScript(threeAttempts), new(History)
	s.try(h, Try{Kind: verdict.Busy, RetryAfter: 24 * time.Hour})
	if got := New(threeAttempts, false, 1).Inherit(new(History), h.Stored(), 0, s.now.Add(time.Minute)); got != 59*time.Minute {
		t.Errorf("a wait of %s", got)
	}
}
