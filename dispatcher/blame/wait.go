package blame

import (
	"math"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
)

// backOff doubles the wait each time, and has the last try come when max_elapsed ends.
func (j *Judge) backOff(h *History, now time.Time) Decision {
	wait := j.policy.Backoff
	for range max(h.waits, h.stored.Attempts-1) {
		if wait *= 2; wait >= j.policy.MaxBackoff {
			break
		}
	}
	h.waits++
	wait = j.jitter(min(wait, j.policy.MaxBackoff))
	if left := j.timeLeft(h, now); left > 0 {
		wait = min(wait, left)
	}
	h.stored.NextAt = secondsUp(now.Add(wait))
	if !j.policy.OutageGuard {
		return Decision{Wait: wait}
	}
	return Decision{Wait: wait, Grace: min(wait/2, longestGrace)}
}

// awaitAck follows a failure that says nothing yet. Its wait does not grow, so an outage ends without delay.
func (j *Judge) awaitAck(longest time.Duration) Decision {
	return Decision{Wait: j.jitter(longest), UntilAck: j.policy.OutageGuard}
}

func (h *History) waitAsAsked(try Try, now time.Time) Decision {
	wait := min(try.RetryAfter, longestRetryAfter)
	h.stored.NextAt, h.stored.RetryAfter = secondsUp(now.Add(wait)), true
	return Decision{Wait: wait}
}

// sharedFailure costs a record nothing. A wait that the app asked of a whole batch ends once it acks another call,
// which shows that only some of the batch's keys were meant.
func (h *History) sharedFailure(try Try, now time.Time) Decision {
	d := Decision{UntilAck: true}
	if try.Kind == verdict.Busy && try.RetryAfter > 0 {
		d.Wait, d.NeedsNewAck = h.waitAsAsked(try, now).Wait, true
	}
	return d
}

// jitter takes off up to a fifth, which keeps keys from retrying in step.
func (j *Judge) jitter(wait time.Duration) time.Duration {
	return wait - time.Duration(j.rng.Float64()*float64(wait)/5)
}

// timeLeft is what remains of max_elapsed.
func (j *Judge) timeLeft(h *History, now time.Time) time.Duration {
	if j.policy.MaxElapsed == 0 || h.stored.FirstAt == 0 {
		return math.MaxInt64
	}
	return time.Unix(h.stored.FirstAt, 0).Add(j.policy.MaxElapsed).Sub(now)
}
