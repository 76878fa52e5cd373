// Package holds decides what becomes of a key whose record is a dead letter on which nobody has decided. It does
// no I/O and reads no clock.
//
// A hold is a chain of letters in one partition of the dead-letter topic: the letter that began it, and the
// key's later records. It goes through these phases, and each one in brackets lasts until a commit has stored it:
//
//	[proposed] → writing → [placed] → waiting ⇄ releasing → [closing] → closed
//
// Three rules make that safe against a crash at any point, and against a former owner that still writes letters:
//
//   - A commit names a hold before its first letter is written, and places it before that letter's record is
//     finished. So no finished record is in a chain that the next owner does not know.
//   - A letter is delivered only if its record is finished in the source, and only its first copy. The source
//     delivers every other record.
//   - A key goes live only after a commit has closed its hold. So no owner delivers a letter after a later record.
package holds

import (
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// longestWait is where the wait between tries stops doubling.
const longestWait = time.Hour

type phase uint8

const (
	proposed  phase = iota
	writing         // its first letter is being written
	placed          // that letter's record waits for a commit that says where the letter is
	waiting         // its first letter waits to be tried, and the key's records follow it
	releasing       // its letters are being delivered, and the key's records wait in the source
	closing
	closed // its key is live, and only its receipt is missing
	refused
)

// Hold is one chain of letters.
type Hold struct {
	Stored
	set   *Set
	phase phase
	// listed says that the list which is being stored has the hold in its present phase.
	listed bool
	// opening says that the record which began the hold is not finished yet, and following that a later one is
	// being written.
	opening, following bool
	// announcing says that no commit has stored all of KafkaKeys yet.
	announcing bool
	// through is the last source offset that this owner has finished by writing it.
	through int64
	// replayed says that the source has brought a record from before the chain.
	replayed bool

	// retryAt is zero while the hold waits for an operator. waits is the number of doublings so far.
	retryAt, triedAt time.Time
	waits            int
	// discardBelow is the source offset below which an operator has given the letters up.
	discardBelow int64

	round round
}

// Step is what is to be done with a source record whose turn has come.
type Step uint8

// The steps.
const (
	// Deliver: the hold has no say any more.
	Deliver Step = iota
	// Wait: ask again after Tend.
	Wait
	// Write: write the record as Letter says, and call Written.
	Write
	// Finish: the record began the hold, and may now be finished.
	Finish
	// Refused: the record was to begin the hold, and has to wait in the source instead.
	Refused
)

// Step decides on the record at a source offset of the hold's key.
func (h *Hold) Step(now time.Time, offset int64) Step {
	switch {
	case h.phase == refused:
		return Refused
	case h.phase == closed:
		return Deliver
	case h.phase == writing:
		return Write
	case h.opening && h.phase == waiting:
		h.opening = false
		return Finish
	case h.phase != waiting:
		return Wait
	case offset > max(h.Next, h.Last) && h.announcing:
		return Wait
	case offset > max(h.Next, h.Last):
		h.following = true
		return Write
	}
	// The source has gone back, and the record would pass for a copy. If it has the whole chain again, a try finds that out.
	if offset <= h.Next && !h.replayed {
		h.replayed, h.retryAt = true, now
	}
	return Wait
}

// Letter completes why a record is written for the step Write.
func (h *Hold) Letter(why record.Diversion) record.Diversion {
	if !h.opening {
		why = record.Diversion{Cause: record.Held, Reason: "an earlier dead letter holds its key", Partition: new(h.At.Partition)}
	}
	why.Hold = h.ID
	return why
}

// Written takes the broker's confirmation of a letter, and reports whether its record may be finished.
func (h *Hold) Written(offset int64, at record.Place) (finish bool) {
	h.Letters, h.Last, h.set.grown = h.Letters+1, offset, true
	if h.through, h.following = offset, false; h.opening {
		h.At, h.Topic = at, h.set.topic
		h.enter(placed)
	}
	return !h.opening
}

// Withdrawn takes back the record that Step last decided on: an operator has skipped it, or the partition is given up.
func (h *Hold) Withdrawn() {
	switch {
	case h.phase == proposed:
		// It has no letter, and a commit may never have room for it.
		h.refuse()
	case h.opening && h.phase != refused:
		h.enter(closing)
	}
	h.opening, h.following = false, false
}

// refuse frees the key of a proposed hold, which leaves the set with the next list.
func (h *Hold) refuse() {
	h.enter(refused)
	h.set.free(h)
}

func (h *Hold) enter(p phase) {
	h.phase, h.listed, h.set.changed = p, false, true
	switch p {
	case releasing:
		h.Cause = record.Held
	case closing:
		h.Closed = true
	default:
	}
}

// confirm follows the storing of a list that had the hold in its present phase.
func (h *Hold) confirm(now time.Time) {
	h.announcing = false
	switch h.phase {
	case proposed:
		h.phase = writing
	case placed:
		h.phase = waiting
		h.planTry(now)
	case closing:
		h.phase = closed
		h.set.free(h)
	default:
	}
}

// planTry sets the next try. Only a letter that ran out of attempts is tried without an operator.
func (h *Hold) planTry(now time.Time) {
	h.triedAt, h.retryAt = now, time.Time{}
	if h.Cause != record.Exhausted {
		return
	}
	wait := h.set.settings.FirstWait
	for i := 0; i < h.waits && wait < longestWait; i++ {
		wait = min(2*wait, longestWait)
	}
	h.retryAt = now.Add(wait)
}

// release begins to deliver the letters from Next on.
func (h *Hold) release() {
	h.round = round{number: h.round.number + 1, cursor: h.At.Offset, next: h.Next}
	h.enter(releasing)
}

// applyDiscard passes over the letters that an operator has given up, unless one is with the app.
func (h *Hold) applyDiscard() {
	if h.phase == waiting && !h.opening && h.round.out == 0 && h.Next < h.discardBelow {
		h.Next, h.Letters = h.discardBelow, max(h.Letters-1, 0)
		h.release()
	}
}
