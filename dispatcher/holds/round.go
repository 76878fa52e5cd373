package holds

import (
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// round is one go at delivering a hold's letters. While the hold is waiting it has the first letter only.
type round struct {
	number int
	// cursor is where to read on in the dead-letter topic, and next the lowest source offset to take from there.
	cursor, next int64
	// out counts the letters that were taken and are not finished, and bytes is their footprint.
	out   int
	bytes int64
	// drained says that the chain has no further letter.
	drained bool
}

// Letter is a hold's letter, read back.
type Letter struct {
	Record *record.Record
	HoldID record.HoldID
	At     record.Place

	// Scan.Choose sets the rest. Try says that the letter gets one try, and is the first of its hold.
	Hold  *Hold
	Try   bool
	round int
	bytes int64
}

// Current reports whether the letter is still to be delivered. It is not once an earlier one has failed.
func (l *Letter) Current() bool { return l.round == l.Hold.round.number }

// Finished takes the end of a letter: the app acked it, or it has gone to a topic again. A hold's letters must
// finish in order. It reports whether the hold has no other letter out.
func (l *Letter) Finished() (last bool) {
	h := l.Hold
	if h.Letters = max(h.Letters-1, 0); !l.Current() {
		// A later letter of the same call has failed, and the hold has moved on to that.
		return false
	}
	h.Next, h.At.Offset = l.Record.Offset+1, l.At.Offset+1
	h.round.out, h.round.bytes, h.waits, h.set.changed = h.round.out-1, h.round.bytes-l.bytes, 0, true
	if l.Try {
		h.set.healed = true
		h.release()
	}
	h.closeIfDone()
	return h.round.out == 0
}

// Failed makes the letter its hold's first, and ends the round. A try that failed leaves why's cause empty.
func (l *Letter) Failed(now time.Time, why record.Diversion, leastWait time.Duration) {
	h := l.Hold
	if l.Try && why.Cause == "" {
		why.Cause = h.Cause
		h.waits++
	}
	h.describe(l.Record, why)
	h.Next, h.At, h.Tries, h.round = l.Record.Offset, l.At, h.Tries+1, round{number: h.round.number + 1}
	h.enter(waiting)
	if h.planTry(now); !h.retryAt.IsZero() && h.retryAt.Sub(now) < leastWait {
		h.retryAt = now.Add(leastWait)
	}
	h.applyDiscard()
}

func (h *Hold) closeIfDone() {
	if h.phase == releasing && h.round.drained && h.round.out == 0 {
		h.enter(closing)
	}
}

// covers reports whether the source has finished the record of a letter.
func (h *Hold) covers(r *record.Record) bool {
	return r.Offset <= h.through || h.set.store.Covers(r.Offset, r.Key)
}
