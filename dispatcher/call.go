package dispatcher

import (
	"cmp"
	"slices"

	"github.com/pushka-sidecar/pushka/dispatcher/destination"
	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
)

// Call is one request to the app, from Next until End.
type Call struct {
	Request
	// Stop, if the driver sets it, is called when no answer to the call can matter any more.
	Stop func()
	ctx  callContext

	sent destination.Call
	// records parallels Deliveries, with nil for each that is answered or withdrawn.
	records []*entry
	bytes   int
	// early is the verdict for tracing when every answer came through Answer: the last failure, or an ack.
	early verdict.Verdict

	// A call of one record needs no further allocation.
	oneRecord   [1]*entry
	oneDelivery [1]Delivery
}

func (c *Call) id(i int) uint64 { return c.sent.FirstID() + uint64(i) } //nolint:gosec // An index.

// index returns the place of an unanswered delivery in the call, or -1.
func (c *Call) index(id uint64) int {
	if i := id - c.sent.FirstID(); i < uint64(len(c.records)) && c.records[i] != nil {
		return int(i) //nolint:gosec // Below a length.
	}
	return -1
}

func (c *Call) stopIfAnswered() {
	if c.sent.Open() == 0 && c.Stop != nil {
		c.Stop()
	}
}

// calls finds the calls in flight by their deliveries' ids.
type calls struct {
	// slots is ascending by id. A call that ends leaves its slot empty until half of them are, so that
	// ending one does not move all later ones. live counts the rest.
	slots []slot
	live  int
}

type slot struct {
	firstID uint64
	call    *Call
}

func (f *calls) add(c *Call) {
	f.slots = append(f.slots, slot{c.sent.FirstID(), c})
	f.live++
}

// all yields the calls, oldest first.
func (f *calls) all(yield func(*Call) bool) {
	for _, s := range f.slots {
		if s.call != nil && !yield(s.call) {
			return
		}
	}
}

// search returns the place of the call that would hold a delivery, or -1.
func (f *calls) search(id uint64) int {
	i, exact := slices.BinarySearchFunc(f.slots, id, func(s slot, id uint64) int { return cmp.Compare(s.firstID, id) })
	if exact {
		return i
	}
	return i - 1
}

// holder returns the call in which a delivery is unanswered, or nil.
func (f *calls) holder(id uint64) *Call {
	if i := f.search(id); i >= 0 && f.slots[i].call != nil && f.slots[i].call.index(id) >= 0 {
		return f.slots[i].call
	}
	return nil
}

func (f *calls) remove(c *Call) {
	f.slots[f.search(c.sent.FirstID())].call = nil
	if f.live--; len(f.slots) > 2*f.live {
		f.slots = slices.DeleteFunc(f.slots, func(s slot) bool { return s.call == nil })
	}
}
