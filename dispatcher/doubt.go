package dispatcher

import (
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// The first failures of an outage look like bad records, and acks that were already under way come in
// among them and break the guard's row. So a dead letter that rests on a failure alone is in doubt until
// the app acks a call that was sent after that failure came back.

// longestDoubt ends a doubt when the calls that could end it hang. It leaves time for two of the app's
// usual calls: one to free a slot, and the later one.
func (s *Scheduler) longestDoubt() time.Duration {
	if s.guard.lastAck == 0 {
		return time.Second
	}
	return max(time.Second, min(2*s.limit.latency(), s.policy.Timeout))
}

// doubt holds back r's dead letter. Like a write, that keeps its partition from being Idle.
func (s *Scheduler) doubt(r *entry, why record.Diversion) {
	r.trouble.diversion, r.trouble.doubtedAt = why, s.flight.lastID
	s.setAside(r, doubted)
	s.doubts.push(int64(s.now+s.longestDoubt()), r)
}

// settleDoubts writes the dead letters that the app has borne out or that have waited enough, and
// retries the records that may have met an outage.
func (s *Scheduler) settleDoubts() {
	for together := len(s.doubts); len(s.doubts) > 0; {
		due, r := time.Duration(s.doubts[0].rank), s.doubts[0].record
		borneOut := s.guard.lastAck > r.trouble.doubtedAt
		if !borneOut && s.guard.health == Healthy && s.now < due && s.worthWaiting(r) {
			return
		}
		s.takeBack(s.doubts.remove(0))
		if !borneOut && s.mayHaveMetOutage(r, together) {
			s.retry(r, s.backoff(r.trouble))
		} else {
			s.divert(r, r.trouble.diversion)
		}
	}
}

// worthWaiting reports whether the app has more to answer, or else nothing waits for r while records may come.
func (s *Scheduler) worthWaiting(r *entry) bool {
	return s.flight.records+s.ready() > 0 || !r.part.closed && (r.lane == nil || r.lane.waiting == 0)
}

// mayHaveMetOutage judges a record that no ack has borne out. together counts the records in doubt.
func (s *Scheduler) mayHaveMetOutage(r *entry, together int) bool {
	switch {
	case s.guard.health != Healthy:
		return true
	case r.part.closed && together >= rowToSuspect:
		// A drain makes none of the calls whose failures would form the row. The next owner will.
		return true
	}
	// Only an ack ends a row, and none may ever come, so a row spares a record only so often.
	return s.guard.suspicious() && r.trouble.attempts <= s.policy.Retry.Attempts
}
