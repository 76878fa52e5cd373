package dlq

import (
	"context"
	"fmt"
	"slices"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// Left counts the letters that the filter takes, and that a command leaves pending all the same.
type Left struct {
	// Overtaken are those whose key has since gone on.
	Overtaken int64 `json:"overtaken"`
	// Behind are those of held keys that cannot go before an earlier letter which the filter does not take.
	Behind int64 `json:"behind"`
}

// choice is the letters that a command acts on. A key's order narrows what the filter takes.
type choice struct {
	// takes applies to the pending letters that the filter takes.
	takes func(*Entry) bool
	// unheld counts those of them that hold no key, and keys has the holds of the others.
	unheld int64
	keys   map[record.HoldID]*heldKey
	left   Left
}

// heldKey is a hold's pending letters.
type heldKey struct {
	source record.TopicPartition
	// offsets are their records', and chosen counts those at the front that the command acts on.
	offsets []int64
	chosen  int
	// behind counts the others that the filter takes.
	behind int64
	// discardBelow is zero for a redrive.
	discardBelow int64
}

// survey visits every pending letter, whatever the filter, and says whether that takes it. It returns the holds
// whose first letters pick accepts.
func (r *reading) survey(ctx context.Context, pick func(*Entry) bool, visit func(e *Entry, picked bool) error) (*choice, error) {
	c := &choice{keys: map[record.HoldID]*heldKey{}}
	all := &reading{Queue: r.Queue, filter: Filter{Pending: true}, topic: r.whole, receipts: r.receipts, committed: r.committed, quiet: true}
	err := all.each(ctx, func(e *Entry) error {
		picked := r.filter.takes(e) && pick(e)
		switch {
		case picked && !e.beforeHolds && r.commitsErr != nil:
			return fmt.Errorf("cannot tell which keys are held, or have gone on: %w", r.commitsErr)
		case e.Held():
			c.addHeld(e, picked)
		case picked:
			c.unheld++
		}
		return visit(e, picked)
	})
	for id, k := range c.keys {
		if k.chosen == 0 {
			c.left.Behind += k.behind
			delete(c.keys, id)
		}
	}
	return c, err
}

func (c *choice) addHeld(e *Entry, picked bool) {
	k := c.keys[e.Hold]
	if k == nil {
		k = &heldKey{source: e.sourcePartition()}
		c.keys[e.Hold] = k
	}
	if picked && k.chosen == len(k.offsets) {
		k.chosen++
	} else if picked {
		k.behind++
	}
	k.offsets = append(k.offsets, e.Record.Offset)
}

// chooseToRedrive takes a held key whole if the filter takes its first letter.
func (r *reading) chooseToRedrive(ctx context.Context, overtakenToo bool) (*choice, error) {
	lanes, err := newOvertaking(r)
	if err != nil {
		return nil, err
	}
	c, err := r.survey(ctx, func(*Entry) bool { return true }, func(e *Entry, picked bool) error {
		if overtakenToo {
			return nil
		}
		return lanes.add(ctx, e, picked)
	})
	if err != nil {
		return nil, err
	}
	overtaken, count, err := lanes.find(ctx)
	c.unheld, c.left.Overtaken = c.unheld-count, count
	c.takes = func(e *Entry) bool {
		if e.Held() {
			return c.keys[e.Hold] != nil
		}
		return !overtaken.has(e.Position())
	}
	return c, err
}

// chooseToDiscard takes the records that have only followed a letter if the filter asks for them by cause or by
// position. Nothing is wrong with them, and they are what a discard releases.
func (r *reading) chooseToDiscard(ctx context.Context) (*choice, error) {
	followersToo := r.filter.At != nil || slices.Contains(r.filter.Causes, record.Held)
	pick := func(e *Entry) bool {
		releasing := e.Held() && e.held.Cause == record.Held
		return !releasing && (followersToo || e.Cause != record.Held)
	}
	c, err := r.survey(ctx, pick, func(*Entry, bool) error { return nil })
	if err != nil {
		return nil, err
	}
	for _, k := range c.keys {
		k.discardBelow, c.left.Behind = k.offsets[k.chosen-1]+1, c.left.Behind+k.behind
	}
	c.takes = func(e *Entry) bool {
		if k := c.keys[e.Hold]; e.Held() {
			return k != nil && e.Record.Offset < k.discardBelow
		}
		return pick(e)
	}
	return c, nil
}
