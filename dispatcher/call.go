package dispatcher

import (
	"cmp"
	"slices"
	"time"
)

// Call is one request to the app, from Next until End.
type Call struct {
	Request
	// Stop, if the driver sets it, is called when no answer to the call can matter any more.
	Stop func()
	ctx  callContext

	// records parallels Deliveries, with nil for each that is answered or withdrawn.
	records []*entry
	open    int
	firstID uint64
	bytes   int
	sentAt  time.Duration
	// load is the number of records that the app had once this call was sent.
	load int
	// fresh: none of its records has failed. probe: sent while the app was not healthy. alone: a
	// suspect, with nothing else in flight. secondChance: a probe that went in a fresh one's place.
	fresh, probe, alone, secondChance bool
	// early is the verdict for tracing when every answer came through Answer: the last failure, or an ack.
	early Verdict

	// A call of one record needs no further allocation.
	oneRecord   [1]*entry
	oneDelivery [1]Delivery
}

func (c *Call) id(i int) uint64 { return c.firstID + uint64(i) } //nolint:gosec // An index.

// index returns the place of an unanswered delivery in the call, or -1.
func (c *Call) index(id uint64) int {
	if i := id - c.firstID; i < uint64(len(c.records)) && c.records[i] != nil {
		return int(i) //nolint:gosec // Below a length.
	}
	return -1
}

func (c *Call) stopIfAnswered() {
	if c.open == 0 && c.Stop != nil {
		c.Stop()
	}
}

// flight is the calls that the app has.
type flight struct {
	// slots is ascending by id. A call that ends leaves its slot empty until half of them are, so that
	// ending one does not move all later ones. calls counts the rest.
	slots []slot
	calls int
	// records counts the unanswered records, and fresh those of them in fresh calls.
	records, fresh int
	// alone says that a suspect is in flight, so nothing else may be.
	alone  bool
	lastID uint64
}

type slot struct {
	firstID uint64
	call    *Call
}

// all yields the calls, oldest first.
func (f *flight) all(yield func(*Call) bool) {
	for _, s := range f.slots {
		if s.call != nil && !yield(s.call) {
			return
		}
	}
}

// launch numbers a call's records and puts them in flight.
func (f *flight) launch(c *Call) {
	c.firstID, c.open = f.lastID+1, len(c.records)
	c.Deliveries = slices.Grow(c.oneDelivery[:0], len(c.records))
	for _, r := range c.records {
		f.lastID++
		r.place = inFlight
		r.part.active++
		c.Deliveries = append(c.Deliveries, Delivery{Record: r.Record, ID: f.lastID, Attempt: uint32(r.attempts()) + 1}) //nolint:gosec // A small count.
	}
	f.slots = append(f.slots, slot{c.firstID, c})
	f.calls++
	f.records += c.open
	if c.fresh {
		f.fresh += c.open
	}
	f.alone = c.alone
	c.load = f.records
}

// land takes one record out of its call.
func (f *flight) land(c *Call, i int) *entry {
	r := c.records[i]
	c.records[i] = nil
	c.open--
	f.records--
	if c.fresh {
		f.fresh--
	}
	if c.alone {
		f.alone = false
	}
	r.part.active--
	r.place = gone
	return r
}

// search returns the place of the call that would hold a delivery, or -1.
func (f *flight) search(id uint64) int {
	i, exact := slices.BinarySearchFunc(f.slots, id, func(s slot, id uint64) int { return cmp.Compare(s.firstID, id) })
	if exact {
		return i
	}
	return i - 1
}

// holder returns the call in which a delivery is unanswered, or nil.
func (f *flight) holder(id uint64) *Call {
	if i := f.search(id); i >= 0 && f.slots[i].call != nil && f.slots[i].call.index(id) >= 0 {
		return f.slots[i].call
	}
	return nil
}

func (f *flight) remove(c *Call) {
	f.slots[f.search(c.firstID)].call = nil
	if f.calls--; len(f.slots) > 2*f.calls {
		f.slots = slices.DeleteFunc(f.slots, func(s slot) bool { return s.call == nil })
	}
}
