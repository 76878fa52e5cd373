package dispatcher

import (
	"github.com/pushka-sidecar/pushka/dispatcher/blame"
	"github.com/pushka-sidecar/pushka/dispatcher/destination"
	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// A batch that fails as a whole goes again in this many parts. Each round can cost a whole timeout, so halves would
// be slow.
const batchParts = 8

// split weighs the failure that these records of a batch share, and has them come back in smaller batches until the
// one at fault stands alone.
func (s *Scheduler) split(c *Call, sharing []int, v verdict.Verdict) {
	s.count(c, v.Kind, len(sharing))
	if v.Kind == verdict.Oversize {
		s.app.TooLarge(c.bytes, s.now)
		return
	}
	s.app.Failed(&c.sent, len(sharing), c.sent.LastID(), v, s.now)
	if v.Kind == verdict.Unreachable {
		return
	}
	first := c.records[sharing[0]]
	s.observer.Failed(first.Record, v, first.attempts())
	for _, i := range sharing {
		c.records[i].troubled().batchCap = (len(sharing) + batchParts - 1) / batchParts
	}
}

// failedAlone takes the failure of a record that the app named or had alone.
func (s *Scheduler) failedAlone(c *Call, i int, try blame.Try) {
	r, v := c.records[i], try.Verdict
	s.count(c, v.Kind, 1)
	s.app.Failed(&c.sent, 1, c.id(i), v, s.now)
	if s.failed(c, i, try); v.Kind != verdict.Unreachable {
		s.observer.Failed(r.Record, v, r.attempts())
	}
}

// failed takes a record out of its call, and retries or dead-letters it as the judge decides.
func (s *Scheduler) failed(c *Call, i int, try blame.Try) {
	r, v := s.takeOut(c, i), try.Verdict
	if v.Kind == verdict.Unreachable || v.Kind == verdict.Oversize && try.Shared {
		// The app never looked at the record.
		s.enqueue(r)
		return
	}
	if s.endsTry(r, try) {
		s.holdAgain(r, record.Diversion{Reason: v.Reason}, v.RetryAfter)
		return
	}
	t := r.troubled()
	if !r.hasFailed() {
		t.since = c.sent.SentAt()
	}
	before := t.history.Stored()
	try.AfterAck, try.LastID, try.Load = c.sent.AfterAck(), s.app.LastID(), s.app.Load(&c.sent)
	d := s.judge.Failed(&t.history, try, s.clock)
	if stored := t.history.Stored(); stored != before && t.letter == nil {
		r.part.ledger.Failed(r.Record, stored)
	}

	t.reason = v.Reason
	t.retry = destination.Retry{
		At: s.now + d.Wait, UntilAck: d.UntilAck, Grace: d.Grace, AckAfter: t.retry.AckAfter,
		MaxLoad: t.history.MaxLoad(), Seq: r.seq, Tries: t.retry.Tries + 1,
	}
	if d.NeedsNewAck {
		t.retry.AckAfter = s.app.LastID()
	} else if t.retry.AckAfter > 0 {
		t.retry.AckAfter = max(t.retry.AckAfter, s.app.AckedID())
	}
	if d.Cause != "" {
		s.giveUp(r, record.Diversion{Cause: d.Cause, Reason: v.Reason})
	} else {
		s.enqueue(r)
	}
}
