package dispatcher

import (
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/blame"
	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/config"
)

// Answer takes a stream's answers. Ids that are not in flight are ignored, and an id that is in both
// lists counts as failed.
func (s *Scheduler) Answer(now time.Time, acked []uint64, failed []Failure) {
	s.tick(now)
	for _, f := range failed {
		if c := s.calls.holder(f.ID); c != nil {
			c.early = f.Verdict
			s.failedAlone(c, c.index(f.ID), blame.Try{Verdict: f.Verdict})
			c.stopIfAnswered()
		}
	}
	for len(acked) > 0 {
		c := s.calls.holder(acked[0])
		if c == nil {
			acked = acked[1:]
			continue
		}
		n, lastID := 0, uint64(0)
		for ; len(acked) > 0 && c.index(acked[0]) >= 0; acked = acked[1:] {
			s.ack(c, c.index(acked[0]))
			n, lastID = n+1, max(lastID, acked[0])
		}
		s.weighAcks(c, n, lastID)
		c.stopIfAnswered()
	}
}

// End takes the reply to a call.
func (s *Scheduler) End(now time.Time, c *Call, reply Reply) {
	s.tick(now)
	s.calls.remove(c)
	defer s.app.End(&c.sent)
	if c.sent.Open() == 0 {
		return
	}
	if len(reply.Failed) > 0 || !c.ackedBy(reply) {
		s.takeFailures(c, reply)
	}
	n := c.sent.Open()
	for i, r := range c.records {
		if r != nil {
			s.ack(c, i)
		}
	}
	s.weighAcks(c, n, c.sent.LastID())
}

// ackedBy reports whether a reply without failures acks the whole call, as nearly all do.
func (c *Call) ackedBy(reply Reply) bool {
	if reply.Rest.Kind == verdict.Ack {
		return true
	}
	for i, id := range reply.Acked {
		if id != c.id(i) {
			return false
		}
	}
	return len(reply.Acked) == len(c.records)
}

// takeFailures takes out of a call every record that the reply does not ack.
func (s *Scheduler) takeFailures(c *Call, reply Reply) {
	shared := &reply.Rest
	verdicts := slices.Repeat([]*verdict.Verdict{shared}, len(c.records))
	ack := &verdict.Verdict{Kind: verdict.Ack}
	for _, id := range reply.Acked {
		if i := c.index(id); i >= 0 {
			verdicts[i] = ack
		}
	}
	for f := range reply.Failed {
		if i := c.index(reply.Failed[f].ID); i >= 0 {
			verdicts[i] = &reply.Failed[f].Verdict
		}
	}

	// A stream's records are answered one by one, so only its size is a frame's own.
	together := len(c.records) > 1 && (s.policy.Mode != config.ModeStream || shared.Kind == verdict.Oversize)
	var sharing []int
	for i, v := range verdicts {
		if together && v == shared && v.Kind != verdict.Ack && c.records[i] != nil {
			sharing = append(sharing, i)
		}
	}
	if len(sharing) > 0 {
		s.split(c, sharing, *shared)
	}
	if s.policy.runs() {
		s.returnFollowers(c, verdicts)
	}
	lastAcked := len(verdicts) - 1
	for lastAcked >= 0 && (c.records[lastAcked] == nil || verdicts[lastAcked].Kind != verdict.Ack) {
		lastAcked--
	}
	for i, v := range verdicts {
		switch {
		case c.records[i] == nil || v.Kind == verdict.Ack:
		case together && v == shared:
			s.failed(c, i, blame.Try{Verdict: *v, Shared: true})
		default:
			s.failedAlone(c, i, blame.Try{Verdict: *v, AmongAcks: i < lastAcked})
		}
	}
}

// returnFollowers puts what follows a run's first failure back in its lane, whatever the app said of it.
func (s *Scheduler) returnFollowers(c *Call, verdicts []*verdict.Verdict) {
	var followers []int
	var failed *entry
	for i, r := range c.records {
		switch {
		case r == nil:
		case failed != nil && r.place.SharesLane(&failed.place):
			followers = append(followers, i)
		case verdicts[i].Kind != verdict.Ack:
			failed = r
		}
	}
	for _, i := range slices.Backward(followers) {
		s.lanes.PutBack(&s.takeOut(c, i).place)
	}
}

func (s *Scheduler) ack(c *Call, i int) {
	r := s.takeOut(c, i)
	if r.trouble != nil {
		s.judge.Healed(&r.trouble.history, s.clock)
	}
	s.finish(r)
}

// weighAcks takes n acks of one call, up to a delivery id.
func (s *Scheduler) weighAcks(c *Call, n int, lastID uint64) {
	if n > 0 {
		s.count(c, verdict.Ack, n)
		s.app.Acked(&c.sent, n, lastID, s.now)
		s.judge.Acked(n, lastID, s.clock)
	}
}

func (s *Scheduler) count(c *Call, kind verdict.Kind, n int) {
	s.stats.Verdicts[kind] += uint64(n) //nolint:gosec // A count.
	if kind != verdict.Unreachable {
		s.stats.Latency.add(s.now-c.sent.SentAt(), n)
	}
}
