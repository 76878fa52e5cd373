package dispatcher

import (
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
)

var ack = Verdict{Kind: Ack}

// Answer takes a stream's answers. Ids that are not in flight are ignored, and an id that is in both
// lists counts as failed.
func (s *Scheduler) Answer(now time.Time, acked []uint64, failed []Failure) {
	s.tick(now)
	// Acks are weighed first, so that the failures among them do not look like a row.
	var refused map[uint64]bool
	if len(failed) > 0 && len(acked) > 0 {
		refused = make(map[uint64]bool, len(failed))
		for _, f := range failed {
			refused[f.ID] = true
		}
	}
	for len(acked) > 0 {
		c := s.flight.holder(acked[0])
		if c == nil {
			acked = acked[1:]
			continue
		}
		n, lastID := 0, uint64(0)
		for ; len(acked) > 0 && c.index(acked[0]) >= 0; acked = acked[1:] {
			if id := acked[0]; !refused[id] {
				s.finish(s.flight.land(c, c.index(id)))
				n, lastID = n+1, max(lastID, id)
			}
		}
		s.acked(c, n, lastID)
		c.stopIfAnswered()
	}
	for _, f := range failed {
		if c := s.flight.holder(f.ID); c != nil {
			c.early = f.Verdict
			s.failed(c, c.index(f.ID), f.Verdict)
			c.stopIfAnswered()
		}
	}
	s.settleDoubts()
}

// End takes the reply to a call.
func (s *Scheduler) End(now time.Time, c *Call, reply Reply) {
	s.tick(now)
	s.flight.remove(c)
	defer s.guard.ended(c)
	if c.open == 0 {
		return
	}
	// Unless records are answered one by one, a verdict on several of them blames none.
	shared := &reply.Rest
	sharing := s.spread(c, &reply, shared)
	blameless := len(c.records) > 1 && s.policy.Mode != config.ModeStream
	if s.policy.runs() {
		s.returnFollowers(c)
	}

	n, lastID := 0, uint64(0)
	for i, v := range s.verdicts {
		if c.records[i] != nil && v.Kind == Ack {
			s.finish(s.flight.land(c, i))
			n, lastID = n+1, c.id(i)
		}
	}
	s.acked(c, n, lastID)
	if blameless && sharing > 0 && shared.Kind != Ack {
		s.split(c, shared, sharing)
	}
	for i, v := range s.verdicts {
		if c.records[i] != nil {
			s.failed(c, i, *v)
		}
	}
	clear(s.verdicts)
	s.settleDoubts()
}

// spread sets s.verdicts to the verdict on each record of c, and returns how many have the shared one.
func (s *Scheduler) spread(c *Call, reply *Reply, shared *Verdict) int {
	s.verdicts = slices.Grow(s.verdicts[:0], len(c.records))[:len(c.records)]
	for _, id := range reply.Acked {
		if i := c.index(id); i >= 0 {
			s.verdicts[i] = &ack
		}
	}
	for f := range reply.Failed {
		if i := c.index(reply.Failed[f].ID); i >= 0 {
			s.verdicts[i] = &reply.Failed[f].Verdict
		}
	}
	sharing := 0
	for i, v := range s.verdicts {
		if v == nil && c.records[i] != nil {
			s.verdicts[i] = shared
			sharing++
		}
	}
	return sharing
}

// returnFollowers puts what follows a run's first failure back in its lane, whatever the app said of it.
func (s *Scheduler) returnFollowers(c *Call) {
	var followers []int
	var blocked *lane
	for i, r := range c.records {
		switch {
		case r == nil || r.lane == nil:
		case r.lane == blocked:
			followers = append(followers, i)
		case s.verdicts[i].Kind != Ack:
			blocked = r.lane
		}
	}
	for _, i := range slices.Backward(followers) {
		r := s.flight.land(c, i)
		if s.verdicts[i].Kind == Broken {
			s.countCrash(c, r)
		}
		if !r.part.closed {
			r.lane.out--
			s.link(r, nil, r.lane.head)
		}
	}
}

// acked weighs n acks of one call.
func (s *Scheduler) acked(c *Call, n int, lastID uint64) {
	if n == 0 {
		return
	}
	s.count(c, Ack, n)
	s.stepAck, s.ackedAt = max(s.stepAck, lastID), s.now
	s.guard.acked(c, lastID, n)
	s.limit.acked(c, n, s.now-c.sentAt, s.flight.lastID)
}

func (s *Scheduler) count(c *Call, kind Kind, n int) {
	s.stats.Verdicts[kind] += uint64(n) //nolint:gosec // A count.
	if kind != Unreachable {
		s.stats.Latency.add(s.now-c.sentAt, n)
	}
}

// weigh lets a failure of n records bear on the app's health and the limits. first says that they had
// not failed in this way before, without which a failure says more about the records than about the app.
func (s *Scheduler) weigh(c *Call, id uint64, n int, first bool, v Verdict) {
	s.count(c, v.Kind, n)
	overtaken := id < s.guard.lastAck
	switch {
	case v.Kind == Busy && first:
		s.limit.refused(c, s.flight.lastID)
	case v.Kind == Timeout && first && !overtaken:
		s.limit.timedOut(c, s.flight.lastID)
	}
	before := s.guard.health
	s.guard.failed(c, strike{id, n}, first && id > s.stepAck, v, s.flight.records, s.now)
	if s.guard.health != before && (v.Kind == Timeout || v.Kind == Unreachable) {
		s.limit.restart()
	}
}

// split handles the n records of a batch that share a failure. None is charged; they come back in
// smaller batches until the one at fault stands alone.
func (s *Scheduler) split(c *Call, v *Verdict, n int) {
	parts := 2
	switch v.Kind {
	case Timeout:
		// Each round costs a whole timeout.
		parts = 4
	case Oversize:
		s.limit.tooLarge(c.bytes, s.now)
	default:
	}
	s.weigh(c, c.id(len(c.records)-1), n, c.fresh && v.Kind != Oversize, *v)
	logged := v.Kind == Oversize || v.Kind == Unreachable
	for i, r := range c.records {
		if r == nil || s.verdicts[i] != v {
			continue
		}
		s.flight.land(c, i)
		if !logged {
			s.observer.Failed(r.Record, *v, r.attempts())
			logged = true
		}
		switch v.Kind {
		case Unreachable:
		case Broken:
			s.countCrash(c, r)
			fallthrough
		default:
			s.note(c, i, r, *v).batchCap = (n + parts - 1) / parts
		}
		s.retry(r, v.RetryAfter)
	}
}
