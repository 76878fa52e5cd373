package holds

import (
	"cmp"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// Scan is one pass over the dead-letter topic, shared by the holds that need letters. The driver learns where
// the topic ends after Plan, reads each partition from Next up to there, and calls End. One scan runs at a time.
type Scan struct {
	wants map[record.HoldID]*want
	// queues has each partition's wants, ascending by where they begin.
	queues map[int32][]*want
	// room is what is left of the budget, and share the most that one hold should have out.
	room, share int64
}

// want is a hold's part in a scan.
type want struct {
	hold  *Hold
	round int
	from  int64
	// left says that the hold takes nothing more from this scan.
	left bool
}

func (w *want) over() bool { return w.left || w.round != w.hold.round.number }

// Topic describes the dead-letter topic as it is now.
type Topic struct {
	Fingerprint uint32
	Partitions  int32
}

// Plan returns the scan that these sets need now, or nil. budget bounds the bytes of their letters in memory.
func Plan(now time.Time, sets []*Set, budget int64) *Scan {
	sc := &Scan{room: budget}
	busy := int64(1)
	for _, s := range sets {
		for _, h := range s.all {
			if sc.room -= h.round.bytes; h.phase == releasing {
				busy++
			}
		}
	}
	// The shares leave half for tries, and for letters that are larger than a share.
	if sc.share = budget / 2 / busy; sc.room < budget/4 {
		return nil
	}
	for _, s := range sets {
		for _, h := range s.all {
			if !h.needsLetters(now, sc.share) {
				continue
			}
			if sc.wants == nil {
				sc.wants = map[record.HoldID]*want{}
			}
			sc.wants[h.ID] = &want{hold: h, round: h.round.number}
		}
	}
	if sc.wants == nil {
		return nil
	}
	return sc
}

func (h *Hold) needsLetters(now time.Time, share int64) bool {
	switch h.phase {
	case waiting:
		return !h.opening && h.round.out == 0 && !h.retryAt.IsZero() && !now.Before(h.retryAt)
	case releasing:
		// A letter that is being written would lie beyond the end that the scan reads up to.
		return !h.following && !h.round.drained && h.hasRoom(share/2)
	default:
		return false
	}
}

func (h *Hold) hasRoom(share int64) bool {
	return h.round.out == 0 || h.round.bytes < share && !h.set.settings.Parallel
}

// Begin returns the partitions to read.
func (sc *Scan) Begin(topic Topic) (partitions []int32) {
	sc.queues = map[int32][]*want{}
	for _, w := range sc.wants {
		h := w.hold
		if h.Topic != topic.Fingerprint {
			// In a recreated topic, what is left of the chain may be anywhere.
			h.Topic, h.At.Offset, h.round.cursor = topic.Fingerprint, 0, 0
		}
		if h.phase == waiting {
			h.round.cursor, h.round.next = h.At.Offset, h.Next
		}
		partition := h.At.Partition % topic.Partitions
		w.from, sc.queues[partition] = h.round.cursor, append(sc.queues[partition], w)
	}
	for partition, queue := range sc.queues {
		slices.SortFunc(queue, func(a, b *want) int { return cmp.Compare(a.from, b.from) })
		partitions = append(partitions, partition)
	}
	slices.Sort(partitions)
	return partitions
}

// Next returns the offset below which no letter of a partition is wanted, and false if none is wanted at all.
func (sc *Scan) Next(partition int32) (offset int64, wanted bool) {
	queue := sc.queues[partition]
	for len(queue) > 0 && queue[0].over() {
		queue = queue[1:]
	}
	if sc.queues[partition] = queue; len(queue) == 0 {
		return 0, false
	}
	return queue[0].from, true
}

// Wants reports whether Choose may take any letter of a hold. Unlike the other methods, it needs no lock.
func (sc *Scan) Wants(id record.HoldID) bool { return sc.wants[id] != nil }

// Choose takes a partition's next letter, and reports whether it is to be delivered.
func (sc *Scan) Choose(l *Letter) bool {
	w := sc.wants[l.HoldID]
	if w == nil || w.over() || l.At.Offset < w.from || l.Record.Offset < w.hold.round.next {
		return false
	}
	h := w.hold
	switch {
	case !h.covers(l.Record):
		if h.phase == waiting {
			h.release()
		}
		return false
	case sc.room <= 0 || !h.hasRoom(sc.share):
		w.left, h.round.cursor = true, l.At.Offset
		return false
	}
	l.Hold, l.Try, l.round, l.bytes = h, h.phase == waiting, w.round, l.Record.Footprint()
	r := &h.round
	r.cursor, r.next, r.out, r.bytes = l.At.Offset+1, l.Record.Offset+1, r.out+1, r.bytes+l.bytes
	w.left, sc.room = l.Try, sc.room-l.bytes
	return true
}

// End says that a partition has been read to its end. It returns the number of holds whose first letter was not there.
func (sc *Scan) End(partition int32) (missing int) {
	for _, w := range sc.queues[partition] {
		switch h := w.hold; {
		case w.over():
		case h.phase == waiting:
			missing++
			h.release()
		default:
			h.round.drained = true
			h.closeIfDone()
		}
	}
	delete(sc.queues, partition)
	return missing
}
