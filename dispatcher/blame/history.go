package blame

import (
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// History is what has gone wrong with one record. The zero value is nothing.
type History struct {
	stored record.Failures
	// failed says that it has failed by itself or broken a call, and rejected that the last failure was a reject.
	failed, rejected bool
	awaitsAck        bool
	// waits is the number of backoffs so far, and sets the length of the next.
	waits    int
	standing standing
}

// Stored returns the part that the partition's next owner should inherit.
func (h *History) Stored() record.Failures { return h.stored }

// AwaitsAck reports whether the last failure would have counted, had the try followed an ack.
func (h *History) AwaitsAck() bool { return h.awaitsAck }

// Inherit takes what earlier owners stored, and returns how long the record has yet to wait. lastID is the
// latest delivery so far.
func (j *Judge) Inherit(h *History, stored record.Failures, lastID uint64, now time.Time) time.Duration {
	h.stored, h.failed = stored, true
	// A second failure was counted only if there was evidence for it.
	h.standing.amongAcks = stored.Attempts > 1
	j.standstill.failed(&h.standing, lastID, now)
	// A setting that was lowered meanwhile applies at once.
	longest := j.policy.MaxBackoff
	if stored.RetryAfter {
		longest = longestRetryAfter
	}
	return max(0, min(time.Unix(stored.NextAt, 0).Sub(now), longest))
}

// secondsUp rounds up, so that a stored wait never ends early.
func secondsUp(t time.Time) int64 { return t.Add(time.Second - 1).Unix() }
