package sidecar

import (
	"context"
	"fmt"
	"strings"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// SkipKey dead-letters or discards every unfinished record that a key has now, waits until they are finished, and
// says where they were and how many. The subscription's name and tp may be empty if the key waits in only one place.
func (s *Sidecar) SkipKey(ctx context.Context, name string, tp record.TopicPartition, key []byte, discard bool) (record.TopicPartition, int64, error) {
	sub, d, err := s.findKey(name, tp, key)
	if err != nil {
		return tp, 0, err
	}
	asking, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	ends, err := s.cluster.Latest(asking, []kafkaclient.TP{d.Name})
	if err != nil {
		return d.Name, 0, fmt.Errorf("nothing was skipped, because the end of %s could not be read: %w", d.Name, err)
	}
	// Under read_uncommitted, records past that end may have been read.
	order := &dispatcher.KeySkip{Key: key, Below: max(ends[d.Name], d.Progress().Next), Discard: discard}
	sub.log.Warn("an operator skips a key's records", "partition", d.Name.String(), "key", render.Key(key), "below", order.Below, "discarded", discard)
	records, err := sub.dispatcher.SkipKey(ctx, d.lanes, order, func() (int, bool) { return d.Unfinished(key, order.Below) })
	return d.Name, records, err
}

// findKey returns the one partition in which the key has a record in memory.
func (s *Sidecar) findKey(name string, tp record.TopicPartition, key []byte) (owner *subscription, part *delivery, _ error) {
	var places []string
	for _, sub := range s.subs {
		for _, d := range sub.owner.owned() {
			if (name == "" || name == sub.cfg.Name) && (tp.Topic == "" || tp == d.Name) && sub.dispatcher.HasKey(d.lanes, key) {
				owner, part = sub, d
				places = append(places, fmt.Sprintf("--subscription %s %s", render.Shell(sub.cfg.Name), d.Name))
			}
		}
	}
	switch {
	case len(places) == 0:
		return nil, nil, fmt.Errorf("no record of the key %s waits in this sidecar; pushka status lists the stuck keys, "+
			"pushka lag each partition's owner, and pushka dlq discard releases a held key", render.Key(key))
	case len(places) > 1:
		return nil, nil, fmt.Errorf("the key %s waits in %d places; add one of: %s", render.Key(key), len(places), strings.Join(places, ", "))
	}
	return owner, part, nil
}
