package dispatcher

import (
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// mostWrites bounds the diversions under way, each of which holds a goroutine and a copy of its record.
const mostWrites = 1024

// divert sends r, whose turn it is, to a topic. Its lane waits until the broker has confirmed that.
func (s *Scheduler) divert(r *entry, why record.Diversion) {
	t := r.troubled()
	why.Attempts = t.attempts
	t.diversion, t.reason = why, why.Reason
	if !r.hasFailed() {
		t.since = s.now
	}
	s.setAside(r, diverting)
	s.toDivert.push(r.seq, r)
}

// NextDiversion returns a record to write to a topic, or nil. The caller retries until the broker
// confirms the write or the scheduler calls the record's stopWrite, and then calls EndDiversion.
func (s *Scheduler) NextDiversion() (*entry, record.Diversion) {
	if len(s.toDivert) == 0 || s.writing == mostWrites {
		return nil, record.Diversion{}
	}
	s.writing++
	r := s.toDivert.remove(0)
	return r, r.trouble.diversion
}

// EndDiversion ends a write that NextDiversion began. It finishes the record, unless the scheduler had
// stopped the write.
func (s *Scheduler) EndDiversion(now time.Time, r *entry) {
	s.tick(now)
	s.writing--
	if r.place != diverting {
		return
	}
	s.takeBack(r)
	if why := r.trouble.diversion; why.Cause == record.Forwarded {
		s.stats.Forwarded++
	} else {
		s.stats.DeadLetters[why.Cause]++
		s.observer.DeadLettered(r.Record, why)
	}
	s.finish(r)
}

// setAside keeps a record that is doubted, diverting or stuck.
func (s *Scheduler) setAside(r *entry, as place) {
	r.place = as
	s.aside[r] = struct{}{}
	if as.underWay() {
		r.part.active++
	}
}

// takeBack undoes setAside, and stops the record's write if that has begun.
func (s *Scheduler) takeBack(r *entry) {
	delete(s.aside, r)
	if r.place.underWay() {
		r.part.active--
	}
	if stop := r.trouble.stopWrite; stop != nil {
		stop()
	}
	r.place = gone
}
