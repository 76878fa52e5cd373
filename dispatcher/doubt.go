package dispatcher

import "time"

// The first failures of an outage look like bad records, and acks that were already under way come in
// among them and break the guard's row. So a dead letter that rests on a failure alone is in doubt until
// the app acks a call that was sent after that failure came back.

// longestDoubt ends a doubt when the calls that could end it are slow.
const longestDoubt = time.Second

// doubt holds back r's dead letter. Like a write, that keeps its partition from being Idle.
func (s *Scheduler) doubt(r *Record, why Diversion) {
	r.trouble.diversion, r.trouble.doubtedAt = why, s.flight.lastID
	s.setAside(r, doubted)
	s.doubts.push(int64(s.now+longestDoubt), r)
}

// settleDoubts writes the dead letters that the app has borne out or has nothing more to say on, and
// retries the records that met an outage.
func (s *Scheduler) settleDoubts() {
	for len(s.doubts) > 0 {
		due, r := time.Duration(s.doubts[0].rank), s.doubts[0].record
		borneOut, outage := s.guard.lastAck > r.trouble.doubtedAt, s.guard.health != Healthy
		if moreToCome := s.flight.records+s.ready() > 0; !borneOut && !outage && moreToCome && s.now < due {
			return
		}
		s.takeBack(s.doubts.remove(0))
		if !borneOut && (outage || s.guard.suspicious()) {
			s.retry(r, s.backoff(r.trouble))
		} else {
			s.divert(r, r.trouble.diversion)
		}
	}
}
