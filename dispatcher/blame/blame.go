// Package blame decides what a failure costs a record.
//
// One rule holds: a failure counts against a record only if the try followed an ack, which shows that the app was
// working. standstill.go has the allowance for when no ack comes.
package blame

import (
	"math/rand/v2"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
)

const (
	// A failure that would make a dead letter, if only it counted, is repeated after an ack or this long.
	confirmWait = 2 * time.Second
	// Without an ack between them, only this many rejects are believed early.
	mostUnconfirmed = 3
	// Once a reject or a crash has healed by itself, they need distrustAttempts for distrustTime.
	distrustTime     = 5 * time.Minute
	distrustAttempts = 8
	// A try waits for an ack for half of its backoff, and this long at most.
	longestGrace = 15 * time.Second
	// longestRetryAfter keeps a wrong unit or date from parking a key for good.
	longestRetryAfter = time.Hour
)

// Judge weighs the failures of one app. It reads no clock and is not safe for concurrent use.
type Judge struct {
	policy config.Retry
	// knownBad says that every record has failed before, so that their failures suggest no outage.
	knownBad bool
	rng      *rand.Rand

	standstill standstill
	// unconfirmed counts the rejects believed since the last ack, although they did not follow it.
	unconfirmed   int
	distrustUntil time.Time
}

// New returns a judge. seed picks the jitter.
func New(policy config.Retry, knownBad bool, seed uint64) *Judge {
	return &Judge{policy: policy, knownBad: knownBad, standstill: standstill{period: 1}, rng: rand.New(rand.NewPCG(seed, 0))} //nolint:gosec // Jitter needs no secrecy.
}

// Try is a delivery that failed.
type Try struct {
	verdict.Verdict
	// AfterAck says that it was sent soon after the ack of a call that followed the record's last counted failure.
	AfterAck bool
	// AmongAcks says that the same answer acked a later record.
	AmongAcks bool
	// LastID is the latest delivery so far.
	LastID uint64
	// Shared says that it was in a batch that failed as a whole.
	Shared bool
	// Load is the number of records that the app had meanwhile, this one included.
	Load int
}

// Decision is what follows a failure.
type Decision struct {
	// Cause, if set, makes the record a dead letter.
	Cause record.Cause
	// Wait is the time until the next try. With UntilAck, an ack ends it early.
	Wait     time.Duration
	UntilAck bool
	// Grace is how much longer the try may wait in order to follow an ack.
	Grace time.Duration
	// NeedsNewAck says that only the ack of a call sent from now on can make the next failure count.
	NeedsNewAck bool
}

// Failed adds a failure to a record's history. Unreachable is none: the app never saw the record.
func (j *Judge) Failed(h *History, try Try, now time.Time) Decision {
	first := !h.failed
	if first && try.AmongAcks {
		j.standstill.forget(&h.standing)
		h.standing.amongAcks = true
	}
	// An app that says permanent is working.
	allowed := try.Kind != verdict.Permanent && j.standstill.failed(&h.standing, try.LastID, now)
	h.stored.NextAt, h.stored.RetryAfter = 0, false
	if try.Shared && try.Kind != verdict.Broken {
		return h.sharedFailure(try, now)
	}
	h.failed = true
	own := j.isOwn(try, first, allowed)
	h.awaitsAck = !own && !first && try.Kind != verdict.Busy && try.Kind != verdict.Permanent

	var d Decision
	switch try.Kind {
	case verdict.Busy:
		d = j.busy(h, try, first || own, now)
	case verdict.Broken:
		d = j.broken(h, try, first, own, now)
	default:
		d = j.charge(h, try, own || try.Kind == verdict.Permanent, now)
	}
	d.NeedsNewAck = d.NeedsNewAck || first || own
	return d
}

// isOwn reports whether a failure is the record's own, and not the app's.
func (j *Judge) isOwn(try Try, first, allowed bool) bool {
	switch {
	case try.AfterAck && !first:
		return true
	case try.Kind == verdict.Misrouted:
		// A wrong target fails a lone record too.
		return false
	case !j.policy.OutageGuard:
		return true
	}
	return !first && (allowed || j.knownBad)
}

// Acked takes the acks of n deliveries, up to an id.
func (j *Judge) Acked(n int, id uint64, now time.Time) {
	j.standstill.acked(n, id, now)
	j.unconfirmed = 0
}

// Healed takes the ack of a record that had failed.
func (j *Judge) Healed(h *History, now time.Time) {
	if h.rejected || h.stored.Crashes > crashesToIsolate {
		j.distrustUntil = now.Add(distrustTime)
	}
}

// Forget takes a record that is finished or given up.
func (j *Judge) Forget(h *History) { j.standstill.forget(&h.standing) }

// busy never counts. Its wait grows only while the trouble is the record's own.
func (j *Judge) busy(h *History, try Try, own bool, now time.Time) Decision {
	h.rejected, h.stored.Crashes = false, 0
	switch {
	case try.RetryAfter > 0:
		return h.waitAsAsked(try, now)
	case own:
		return j.backOff(h, now)
	}
	return j.awaitAck(j.policy.Backoff)
}

// charge counts a failure that is the record's own. A record's first failure is counted too, since nothing can
// show whose it is, but it is never the last.
func (j *Judge) charge(h *History, try Try, own bool, now time.Time) Decision {
	repeated := h.rejected || !j.policy.OutageGuard
	h.rejected = try.Kind == verdict.Reject || try.Kind == verdict.Oversize
	if try.Kind != verdict.Broken {
		h.stored.Crashes = 0
	}
	if !own && (h.stored.Attempts > 0 || try.Kind == verdict.Misrouted || try.Kind == verdict.Broken) {
		return j.awaitAck(j.policy.Backoff)
	}
	h.stored.Attempts++
	if h.stored.FirstAt == 0 && j.policy.MaxElapsed > 0 {
		h.stored.FirstAt = secondsUp(now)
	}

	var d Decision
	conclusive := h.rejected && repeated || h.stored.Crashes >= crashesToCondemn
	switch {
	case j.policy.Attempts == 0:
		d = j.backOff(h, now)
	case own && (try.Kind == verdict.Permanent || j.exhausted(h, now) || conclusive && j.believe(h, try, now)):
		d.Cause = causes[try.Kind]
	case j.exhausted(h, now), h.rejected && !repeated:
		d = j.awaitAck(confirmWait)
	default:
		d = j.backOff(h, now)
	}
	d.NeedsNewAck = true
	return d
}

var causes = [verdict.Kinds]record.Cause{
	verdict.Retry: record.Exhausted, verdict.Timeout: record.Exhausted, verdict.Misrouted: record.Exhausted,
	verdict.Reject: record.Rejected, verdict.Permanent: record.Rejected, verdict.Oversize: record.TooLarge,
	verdict.Broken: record.Crashed,
}

func (j *Judge) exhausted(h *History, now time.Time) bool {
	return h.stored.Attempts >= j.policy.Attempts || j.timeLeft(h, now) <= 0
}

// believe reports whether a reject or a crash that has repeated ends the record's retries early.
func (j *Judge) believe(h *History, try Try, now time.Time) bool {
	switch {
	case !j.policy.OutageGuard, h.stored.Attempts >= distrustAttempts:
		return true
	case now.Before(j.distrustUntil):
		return false
	case try.AfterAck, j.knownBad:
		return true
	}
	j.unconfirmed++
	return j.unconfirmed <= mostUnconfirmed
}
