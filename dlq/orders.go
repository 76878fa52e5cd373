package dlq

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

// Only a partition's owner sends the letters of its held keys, since only it knows when a key may go live. A
// command leaves orders as the commits of the lock's group, and sees the outcome in the subscription's own.

// lookEvery is how often a command reads the outcome.
const lookEvery = 300 * time.Millisecond

// OrdersGroup names the group whose commits carry a group's orders.
func OrdersGroup(group string) string { return group + ".pushka.redrive" }

// orderOutcome is how far the owners have come.
type orderOutcome struct {
	// keys counts those that have been released, and released their letters.
	keys, released int64
	stillHeld      int64
	// waiting says what is yet to come.
	waiting string
}

// ordering is one command's orders.
type ordering struct {
	open map[record.HoldID]*heldKey
	// tries has each hold's count when it was first ordered to try.
	tries   map[record.HoldID]uint32
	outcome orderOutcome
}

// findOwners fails if nobody could follow orders.
func (c *change) findOwners(ctx context.Context, keys map[record.HoldID]*heldKey) error {
	if len(keys) == 0 {
		return nil
	}
	group, err := c.cluster.Group(ctx, c.sub.Group)
	if err == nil && len(group.Members) == 0 {
		return fmt.Errorf("only a running sidecar can release a held key, and group %q has no member; start one, and run this again for %s",
			c.sub.Group, render.Plural(len(keys), "held key"))
	}
	return err
}

// order has the keys' owners redrive or discard their letters, and waits for the outcome.
func (c *change) order(ctx context.Context, keys map[record.HoldID]*heldKey, report func(orderOutcome)) error {
	if err := c.findOwners(ctx, keys); err != nil {
		return err
	}
	o := ordering{open: maps.Clone(keys), tries: map[record.HoldID]uint32{}}
	var standing map[record.TopicPartition]kafkaclient.Commit
	for progressAt := time.Now(); len(o.open) > 0; {
		now, err := c.readCommits(ctx)
		if err == nil {
			before := o.outcome
			if orders := o.review(now); !maps.Equal(orders, standing) && len(orders) > 0 {
				standing, err = orders, c.lock.Commit(ctx, orders)
			}
			if report(o.outcome); o.outcome != before {
				progressAt = time.Now()
			}
			if err != nil {
				return err
			}
		}
		switch waited := patience + c.sub.Target.Timeout; {
		case len(o.open) > 0 && !sleep.For(ctx, lookEvery):
			return context.Cause(ctx)
		case time.Since(progressAt) < waited:
		case err != nil:
			return err
		default:
			return fmt.Errorf("the sidecars have made no progress on %s for %s; pushka status shows whether they are paused, lack Describe on group %q, "+
				"or wait for the app. They may yet follow the order", render.Plural(len(o.open), "held key"), render.Duration(waited), c.lockGroup())
		}
	}
	return nil
}

// review takes in the commits, and returns the orders that should stand now.
func (o *ordering) review(now *committed) map[record.TopicPartition]kafkaclient.Commit {
	orders := map[record.TopicPartition][]holds.Order{}
	for _, id := range slices.Sorted(maps.Keys(o.open)) {
		k, hold := o.open[id], now.hold(id)
		if o.settle(id, k, hold) {
			delete(o.open, id)
			continue
		}
		releasing := hold.Cause == record.Held
		if !releasing && len(orders[k.source]) == holds.MostOrders {
			continue
		}
		if _, ordered := o.tries[id]; !ordered {
			o.tries[id] = hold.Tries
		}
		if !releasing {
			orders[k.source] = append(orders[k.source], holds.Order{Hold: id, DiscardBelow: k.discardBelow, Tries: hold.Tries})
		}
	}
	if o.outcome.waiting = ""; len(o.open) > 0 {
		o.outcome.waiting = "the sidecars have " + render.Plural(len(o.open), "held key") + " to go"
	}
	commits := map[record.TopicPartition]kafkaclient.Commit{}
	for source, list := range orders {
		commits[source] = kafkaclient.Commit{Epoch: -1, Metadata: holds.EncodeOrders(list)}
	}
	return commits
}

// settle counts what has become of a key's letters, and reports whether its order has had its outcome.
func (o *ordering) settle(id record.HoldID, k *heldKey, hold *holds.Stored) bool {
	ended := hold == nil || hold.Closed
	for len(k.offsets) > 0 && (ended || k.offsets[0] < hold.Next) {
		k.offsets, o.outcome.released = k.offsets[1:], o.outcome.released+1
	}
	tries, ordered := o.tries[id]
	switch {
	case ended, k.discardBelow > 0 && hold.Next >= k.discardBelow:
		o.outcome.keys++
	case k.discardBelow == 0 && ordered && hold.Tries > tries && hold.Cause != record.Held:
		o.outcome.stillHeld++
	default:
		return false
	}
	return true
}
