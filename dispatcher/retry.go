package dispatcher

import (
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

const (
	// A record caught in this many broken calls is sent alone.
	crashesToIsolate = 2
	// Breaking two more calls, alone, makes it a dead letter.
	crashesToCondemn = crashesToIsolate + 2
	// longestRetryAfter keeps a wrong unit or date from parking a key for good.
	longestRetryAfter = time.Hour
)

// failed is the retry policy: it decides the fate of a record that the app named or had alone.
func (s *Scheduler) failed(c *Call, i int, v Verdict) {
	r := s.flight.land(c, i)
	// A record that met a busy app yesterday can still tell us of a broken one today.
	first := !r.hasFailedWith(v.Kind)
	s.weigh(c, c.id(i), 1, first, v)
	if v.Kind == Unreachable {
		s.retry(r, 0)
		return
	}

	previousTry := c.id(i)
	if r.hasFailed() {
		previousTry = r.trouble.lastID
	}
	t := s.note(c, i, r, v)
	t.kinds |= 1 << v.Kind
	var cause record.Cause
	wait := true
	if v.Kind == Broken {
		// A bystander goes again at once. The guard paces it if the app is down.
		wait = !s.countCrash(c, r) || c.alone
		if t.crashes >= crashesToCondemn {
			cause = record.Crashed
		}
	} else {
		t.crashes = 0
		cause = s.charge(c, t, v, first, previousTry)
		r.part.ledger.Failed(r.Record, t.attempts, t.crashes)
	}
	s.observer.Failed(r.Record, v, t.attempts)

	switch why, dead := (record.Diversion{Cause: cause, Reason: v.Reason}), cause != "" && !s.policy.strict(); {
	case dead && s.guard.enabled && s.guard.health == Healthy && v.Kind != Permanent && v.Kind != Broken:
		s.doubt(r, why)
	case dead:
		s.divert(r, why)
	case v.RetryAfter > 0 || !wait:
		s.retry(r, v.RetryAfter)
	default:
		s.retry(r, s.backoff(t))
	}
}

// charge counts an attempt where the verdict and the app's health call for one, and returns the cause
// of a dead letter if that is what follows.
func (s *Scheduler) charge(c *Call, t *trouble, v Verdict, first bool, previousTry uint64) record.Cause {
	outage := s.guard.enabled && s.guard.health != Healthy
	switch {
	case v.Kind == Permanent:
		t.attempts++
		return record.Rejected
	case v.Kind == Busy,
		v.Kind == Misrouted && s.guard.lastAck < previousTry,
		// The call was under way before we knew of the outage.
		outage && !c.probe:
		return ""
	case outage && c.secondChance:
		// A long outage must not wear records out, but their next try should not pass for the first.
		t.attempts = max(t.attempts, 1)
		return ""
	}
	t.attempts++
	switch {
	case first && s.guard.suspicious():
		return ""
	case v.Kind == Reject && !outage:
		return record.Rejected
	case v.Kind == Oversize && !outage:
		return record.TooLarge
	case t.attempts >= s.policy.Retry.Attempts:
		return record.Exhausted
	}
	return ""
}

// countCrash counts a broken call against r, unless the app may be one that breaks every call.
func (s *Scheduler) countCrash(c *Call, r *entry) bool {
	t := r.troubled()
	switch {
	case t.crashes == 0 && !s.guard.canTellCrashes():
		return false
	case t.crashes >= crashesToIsolate && (!c.alone || s.guard.suspicious()):
		return false
	}
	t.crashes++
	r.part.ledger.Failed(r.Record, t.attempts, t.crashes)
	return true
}

// note remembers a failed delivery, for probes and for operators.
func (s *Scheduler) note(c *Call, i int, r *entry, v Verdict) *trouble {
	t := r.troubled()
	if t.lastID == 0 {
		t.since = c.sentAt
	}
	t.lastID, t.reason = c.id(i), v.Reason
	return t
}

// backoff doubles with each wait, with a fifth of jitter that keeps keys from retrying in step.
func (s *Scheduler) backoff(t *trouble) time.Duration {
	wait := s.policy.Retry.Backoff
	for range max(t.waits, t.attempts-1) {
		if wait *= 2; wait >= s.policy.Retry.MaxBackoff || wait == 0 {
			break
		}
	}
	t.waits++
	wait = min(wait, s.policy.Retry.MaxBackoff)
	return wait - time.Duration(s.rng.Float64()*float64(wait)/5)
}

// retry sends r again after a wait. On a closed partition that is left to the next owner.
func (s *Scheduler) retry(r *entry, wait time.Duration) {
	switch {
	case r.part.closed:
	case wait <= 0:
		s.enqueue(r)
	default:
		r.place = backoff
		s.delayed.push(int64(s.now+min(wait, longestRetryAfter)), r)
	}
}
