package dispatcher

import (
	"iter"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// Close starts nothing new on these partitions and forgets the records that are not under way. Answers
// and writes that are under way still count, until a partition is Idle or abandoned.
func (s *Scheduler) Close(parts ...*Partition) {
	for _, p := range parts {
		for r := range p.lanes.Waiting() {
			s.forget(r)
		}
		p.closed, p.latest, p.elsewhere = true, nil, nil
		s.lanes.Close(&p.lanes)
		s.closeLetters(p)
	}
	s.withdraw(func(r *entry) bool { return r.part.closed && r.state != inFlight && r.state != diverting })
	s.flushHolds(parts)
}

// Abandon closes these partitions and gives up what is under way on them. Their ledgers hear no more.
func (s *Scheduler) Abandon(parts ...*Partition) {
	s.Close(parts...)
	s.withdraw(func(r *entry) bool { return r.part.closed && slices.Contains(parts, r.part) })
	s.flushHolds(parts)
	s.holding = slices.DeleteFunc(s.holding, func(p *Partition) bool { return slices.Contains(parts, p) })
}

// Skip dead-letters or discards a record for an operator, wherever it is. It returns nil if the partition holds no
// such record, and otherwise a function that tells what has become of it.
func (s *Scheduler) Skip(now time.Time, p *Partition, offset int64, discard bool) (outcome func() (done, underWay bool)) {
	s.tick(now)
	r := s.find(p, offset)
	if r == nil {
		return nil
	}
	why := operatorsDiversion(r)
	if r.state != diverting || discard {
		s.withdraw(func(other *entry) bool { return other == r })
		if discard {
			s.skip(r, record.Operator)
		} else {
			s.lanes.TakeEarly(&r.place)
			s.divert(r, why)
		}
	}
	return func() (done, underWay bool) { return r.state == finished, r.state == diverting || r.state == parked }
}

// find takes a hold's letter only between its calls, when all the letters before it are finished.
func (s *Scheduler) find(p *Partition, offset int64) *entry {
	for r := range s.active() {
		if r.part == p && r.Offset == offset && r.letter() != nil && r.call == nil {
			return r.entry
		}
	}
	for r := range s.unfinished(p) {
		if r.Offset == offset {
			return r
		}
	}
	return nil
}

// located is a record whose turn has come. call is nil unless it is in flight.
type located struct {
	*entry
	call      *Call
	inBackoff bool
}

// active yields every record whose turn has come.
func (s *Scheduler) active() iter.Seq[located] {
	return func(yield func(located) bool) {
		for c := range s.calls.all {
			for _, r := range c.records {
				if r != nil && !yield(located{entry: r, call: c}) {
					return
				}
			}
		}
		for r, inBackoff := range s.app.Queued(s.now) {
			if !yield(located{entry: r, inBackoff: inBackoff}) {
				return
			}
		}
		for r := range s.aside {
			if !yield(located{entry: r}) {
				return
			}
		}
	}
}

// withdraw takes the matching records, whose turn has come, from wherever they are.
func (s *Scheduler) withdraw(match func(*entry) bool) {
	gone := func(r *entry) bool {
		matches := match(r)
		if matches {
			s.forget(r)
		}
		return matches
	}
	s.app.Drop(gone)
	s.topics.Drop(match)
	s.trickle.Drop(match)
	for r := range s.aside {
		if gone(r) {
			s.takeBack(r)
		}
	}
	for c := range s.calls.all {
		for i, r := range c.records {
			if r != nil && gone(r) {
				s.takeOut(c, i)
				c.stopIfAnswered()
			}
		}
	}
}
