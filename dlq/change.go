package dlq

import (
	"context"

	"github.com/pushka-sidecar/pushka/internal/kafka/grouplock"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
)

// change is a command's turn to redrive or discard a group's letters.
type change struct {
	*reading
	lock *grouplock.Lock
	stop context.CancelCauseFunc
}

// change calls do while it holds the lock, unless there are no letters at all.
func (q *Queue) change(ctx context.Context, filter Filter, do func(context.Context, *change) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	filter.Pending = true
	reading, err := q.begin(ctx, filter)
	if err != nil || reading.topic.size() == 0 {
		return err
	}
	if err := q.ensureReceipts(ctx); err != nil {
		return err
	}
	lock, unlock, err := q.lock(ctx, stop)
	if err != nil {
		return err
	}
	defer unlock()
	if err := reading.loadStates(ctx); err != nil {
		return err
	}
	return do(ctx, &change{reading, lock, stop})
}

// loadStates reads what has become of the letters. An error about the commits waits until a letter depends on them.
func (r *reading) loadStates(ctx context.Context) (err error) {
	r.loadCommits(ctx)
	r.receipts, err = r.loadReceipts(ctx, r.whole)
	return err
}

// Discards is what a discard has done.
type Discards struct {
	Discarded int64 `json:"discarded"`
	// Released counts the held keys whose letters were among them.
	Released int64 `json:"released_keys"`
	Left
	Passed
}

// Discard gives up the pending letters that the filter takes, and has their keys released.
func (q *Queue) Discard(ctx context.Context, filter Filter) (Discards, error) {
	var done Discards
	err := q.change(ctx, filter, func(ctx context.Context, c *change) error {
		chosen, err := c.chooseToDiscard(ctx)
		if err == nil {
			err = c.findOwners(ctx, chosen.keys)
		}
		if err == nil {
			// The receipts come first: a command that is killed must not leave a letter that was never sent as redriven.
			done.Discarded, err = c.noteDiscarded(ctx, chosen)
			done.Left, done.Passed = chosen.left, c.passed
		}
		if err != nil {
			return err
		}
		return c.order(ctx, chosen.keys, func(outcome orderOutcome) { done.Released = outcome.keys })
	})
	return done, err
}

func (c *change) noteDiscarded(ctx context.Context, chosen *choice) (int64, error) {
	var letters []Position
	if err := c.each(ctx, func(e *Entry) error {
		if chosen.takes(e) {
			letters = append(letters, e.Position())
		}
		return nil
	}); err != nil {
		return 0, err
	}
	p := producer.New(c.cluster, c.log)
	defer p.Close()
	if err := c.writeReceipts(ctx, p, letters, true); err != nil {
		return 0, err
	}
	return int64(len(letters)), nil
}

// PreviewRedrive visits the letters that Redrive would send.
func (q *Queue) PreviewRedrive(ctx context.Context, filter Filter, overtaken bool, visit func(*Entry) error) (Left, Passed, error) {
	return q.preview(ctx, filter, visit, func(r *reading) (*choice, error) { return r.chooseToRedrive(ctx, overtaken) })
}

// PreviewDiscard visits the letters that Discard would give up.
func (q *Queue) PreviewDiscard(ctx context.Context, filter Filter, visit func(*Entry) error) (Left, Passed, error) {
	return q.preview(ctx, filter, visit, func(r *reading) (*choice, error) { return r.chooseToDiscard(ctx) })
}

func (q *Queue) preview(ctx context.Context, filter Filter, visit func(*Entry) error, choose func(*reading) (*choice, error)) (Left, Passed, error) {
	filter.Pending = true
	r, err := q.begin(ctx, filter)
	if err == nil {
		err = r.loadStates(ctx)
	}
	if err != nil {
		return Left{}, Passed{}, err
	}
	chosen, err := choose(r)
	if err != nil {
		return Left{}, Passed{}, err
	}
	err = r.each(ctx, func(e *Entry) error {
		if !chosen.takes(e) {
			return nil
		}
		return visit(e)
	})
	return chosen.left, r.passed, err
}
