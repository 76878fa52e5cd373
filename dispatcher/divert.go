package dispatcher

import (
	"fmt"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// diversion reports whether r goes to a topic without being sent.
func (s *Scheduler) diversion(r *entry) (record.Diversion, bool) {
	if r.skip() != nil {
		return operatorsDiversion(r), true
	}
	if r.Plan != nil && r.Plan.Divert.Cause != "" {
		return r.Plan.Divert, true
	}
	if int(r.size) > s.policy.MaxRequest {
		return record.Diversion{Cause: record.TooLarge, Reason: fmt.Sprintf(
			"the record takes %d bytes in a request, and target.max_request is %d; raise that and the app's own limit, then redrive",
			r.size, s.policy.MaxRequest)}, true
	}
	return record.Diversion{}, false
}

// divert sends r, whose turn it is, to a topic. Its lane waits until the broker has confirmed that.
func (s *Scheduler) divert(r *entry, why record.Diversion) {
	why.Attempts = r.attempts()
	s.setAside(r, diverting, why)
	s.topics.Add(why.Topic, r.seq, r)
}

// Write is a record's writing to a topic, from NextWrite until EndWrite.
type Write struct {
	Record *record.Record
	Why    record.Diversion
	// Stop, if the driver sets it, is called when the write cannot matter any more.
	Stop  func()
	entry *entry
}

// NextWrite returns a write to begin, or nil. The driver retries until the broker confirms it or it is stopped, and
// then calls EndWrite.
func (s *Scheduler) NextWrite() *Write {
	for r, ok := s.trickle.Next(s.now); ok; r, ok = s.trickle.Next(s.now) {
		s.takeBack(r)
		s.giveUp(r, r.trouble.diversion)
	}
	r, ok := s.topics.Next()
	if !ok {
		return nil
	}
	r.trouble.write = &Write{Record: r.Record, Why: r.trouble.diversion, entry: r}
	return r.trouble.write
}

// EndWrite takes the place at which the broker has stored the record, unless the scheduler had stopped the write.
func (s *Scheduler) EndWrite(now time.Time, w *Write, at record.Place) {
	s.tick(now)
	s.topics.End(w.Why.Topic)
	r := w.entry
	if r.trouble.write != w {
		return
	}
	s.takeBack(r)
	if w.Why.Cause == record.Forwarded {
		s.stats.Forwarded++
	} else {
		s.stats.DeadLetters[w.Why.Cause]++
		s.observer.DeadLettered(r.Record, w.Why)
	}
	if h := r.trouble.hold; h != nil && !h.Written(r.Offset, at) {
		s.park(r, w.Why)
		return
	}
	r.trouble.hold = nil
	s.finish(r)
}

// setAside keeps a record that is neither queued for the app nor with it.
func (s *Scheduler) setAside(r *entry, as state, why record.Diversion) {
	t := r.troubled()
	if !r.hasFailed() {
		t.since = s.now
	}
	r.state, t.diversion, t.reason = as, why, why.Reason
	if s.aside[r] = struct{}{}; as == diverting {
		r.part.active++
	}
}

// takeBack undoes setAside, and stops the record's write if that has begun.
func (s *Scheduler) takeBack(r *entry) {
	delete(s.aside, r)
	switch r.state {
	case diverting:
		r.part.active--
	case parked:
		delete(r.part.holding.parked, r)
		r.trouble.awaits = nil
	default:
	}
	if w := r.trouble.write; w != nil && w.Stop != nil {
		w.Stop()
	}
	r.state, r.trouble.write = queued, nil
}
