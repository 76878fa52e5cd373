package dispatcher

import (
	"iter"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// Close starts nothing new on these partitions and forgets the records that are not under way. Answers
// and writes that are under way still count, until a partition is Idle or abandoned.
func (s *Scheduler) Close(parts ...*Partition) {
	for _, p := range parts {
		p.closed = true
		for _, l := range p.lanes {
			for l.head != nil {
				s.unlink(l.head).place = gone
			}
		}
		p.lanes, p.latest = nil, nil
	}
	s.dequeue(func(r *entry) bool { return r.part.closed && !r.place.underWay() })
	for r := range s.aside {
		if r.part.closed && r.place == stuck {
			s.takeBack(r)
		}
	}
	s.hot.dropClosed()
}

// Abandon closes these partitions and gives up what is under way on them. Their ledgers hear no more.
func (s *Scheduler) Abandon(parts ...*Partition) {
	s.Close(parts...)
	abandoned := map[*Partition]bool{}
	for _, p := range parts {
		abandoned[p] = true
	}
	s.withdraw(func(r *entry) bool { return abandoned[r.part] })
}

// Skip dead-letters or discards a record for an operator, wherever it is. It returns nil if the
// partition holds no such record.
func (s *Scheduler) Skip(now time.Time, p *Partition, offset int64, discard bool) *entry {
	s.tick(now)
	r := s.find(p, offset)
	switch {
	case r == nil, r.place == diverting && !discard:
		return r
	case r.place == waiting:
		s.unlink(r)
	default:
		s.withdraw(func(other *entry) bool { return other == r })
	}
	if discard {
		s.skip(r, record.Operator)
		return r
	}
	reason := "skipped by an operator"
	if r.trouble != nil && r.trouble.reason != "" {
		reason += " after: " + r.trouble.reason
	}
	s.divert(r, record.Diversion{Cause: record.Operator, Reason: reason})
	return r
}

func (s *Scheduler) find(p *Partition, offset int64) *entry {
	for r := range s.out() {
		if r.part == p && r.Offset == offset {
			return r
		}
	}
	for _, l := range p.lanes {
		for r := l.head; r != nil; r = r.next {
			if r.Offset == offset {
				return r
			}
		}
	}
	return nil
}

// out yields every record whose turn has come and, for one in flight, its call.
func (s *Scheduler) out() iter.Seq2[*entry, *Call] {
	return func(yield func(*entry, *Call) bool) {
		for c := range s.flight.all {
			for _, r := range c.records {
				if r != nil && !yield(r, c) {
					return
				}
			}
		}
		for _, q := range []queue{s.fresh, s.again, s.suspects, s.delayed} {
			for _, e := range q {
				if !yield(e.record, nil) {
					return
				}
			}
		}
		for r := range s.aside {
			if !yield(r, nil) {
				return
			}
		}
	}
}

// withdraw takes the matching records, whose turn has come, from wherever they are.
func (s *Scheduler) withdraw(match func(*entry) bool) {
	for r := range s.aside {
		if match(r) {
			s.takeBack(r)
		}
	}
	s.dequeue(match)
	for c := range s.flight.all {
		for i, r := range c.records {
			if r != nil && match(r) {
				s.flight.land(c, i)
			}
		}
		c.stopIfAnswered()
	}
}

func (s *Scheduler) dequeue(match func(*entry) bool) {
	for _, q := range []*queue{&s.fresh, &s.again, &s.suspects, &s.delayed, &s.doubts, &s.toDivert} {
		q.drop(func(r *entry) bool {
			if !match(r) {
				return false
			}
			r.place = gone
			return true
		})
	}
}
