package dispatcher

import (
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/destination"
	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Next returns the next call to make, or nil if none may be made now. The driver must End it.
func (s *Scheduler) Next(now time.Time) *Call {
	s.tick(now)
	// A call comes out empty when all that it drew was stale.
	for offer, ok := s.offer(); ok; offer, ok = s.offer() {
		if c := s.fill(&offer); len(c.records) > 0 {
			s.send(c, &offer)
			return c
		}
	}
	return nil
}

// HasCall reports whether Next would return a call, as of the last event.
func (s *Scheduler) HasCall() bool {
	_, ok := s.offer()
	return ok
}

func (s *Scheduler) offer() (destination.Offer, bool) { return s.app.Offer(s.now, s.followers()) }

// followers counts the records that could go in runs.
func (s *Scheduler) followers() int {
	if !s.policy.runs() {
		return 0
	}
	return s.lanes.Waiting()
}

// fill draws the records of an offer, each with its lane's run where the policy allows.
func (s *Scheduler) fill(offer *destination.Offer) *Call {
	c := new(Call)
	c.records = slices.Grow(c.oneRecord[:0], min(offer.Records, offer.Queued+s.followers()))
	room, runs := offer.Records, s.policy.runs()
	fits := func(r *entry) bool {
		most := room
		if r.trouble != nil && r.trouble.batchCap > 0 {
			most = min(most, r.trouble.batchCap)
		}
		if len(c.records) > 0 && (len(c.records) >= most || c.bytes+int(r.size) > offer.Bytes) {
			return false
		}
		room = most
		return true
	}
	for len(c.records) < room {
		r, ok := s.app.Peek(offer)
		if !ok || !fits(r) {
			break
		}
		if s.app.Take(offer); !s.take(c, r) || !runs {
			continue
		}
		for next, ok := r.place.Next(); ok && s.mayFollow(next) && fits(next); next, ok = r.place.Next() {
			s.lanes.TakeEarly(&next.place)
			s.take(c, next)
		}
	}
	return c
}

// mayFollow reports whether r may be sent in a run, before its own turn has come.
func (s *Scheduler) mayFollow(r *entry) bool {
	_, diverted := s.diversion(r)
	return !diverted && !r.hasFailed() && !r.runsElsewhere()
}

// take adds r to the call, unless r has gone stale while it waited.
func (s *Scheduler) take(c *Call, r *entry) bool {
	switch {
	case r.letter() != nil && !r.part.holding.set.MaySend(s.clock):
		s.park(r, record.Diversion{Reason: "it waits for a commit to show that the partition is still this member's"})
	case r.superseded:
		s.skip(r, record.Superseded)
	case s.policy.MaxAge > 0 && r.letter() == nil && r.Age(s.clock) > s.policy.MaxAge:
		s.skip(r, record.TooOld)
	default:
		c.records = append(c.records, r)
		c.bytes += int(r.size)
		return true
	}
	return false
}

// send puts a call's records in flight.
func (s *Scheduler) send(c *Call, offer *destination.Offer) {
	s.app.Start(&c.sent, offer, len(c.records), s.now)
	c.early.Kind = verdict.Ack
	c.Deliveries = slices.Grow(c.oneDelivery[:0], len(c.records))
	for i, r := range c.records {
		r.state = inFlight
		r.part.active++
		c.Deliveries = append(c.Deliveries, Delivery{Record: r.Record, ID: c.id(i), Attempt: uint32(r.attempts()) + 1}) //nolint:gosec // A small count.
	}
	s.calls.add(c)
	s.stats.Calls++
}

// takeOut takes one record out of its call.
func (s *Scheduler) takeOut(c *Call, i int) *entry {
	r := c.records[i]
	c.records[i], r.state = nil, queued
	r.part.active--
	s.app.Answered(&c.sent)
	return r
}
