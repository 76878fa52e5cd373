package statetopic

import (
	"context"
	"slices"
	"sync"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/fetch"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Index knows which records the topic has. It reads them from the topic itself, so that it also finds those
// of owners that crashed, and of writes that were never confirmed. It is safe for concurrent use.
type Index struct {
	writer *Writer

	mu sync.Mutex
	// topic is the id of the topic in which next is the first offset not read yet.
	topic string
	next  int64
	keys  map[key]bool
}

// NewIndex does not reach Kafka yet.
func NewIndex(w *Writer) *Index {
	return &Index{writer: w, next: fetch.Oldest, keys: map[key]bool{}}
}

// List reads what is new in the topic, and returns each partition's series.
func (x *Index) List(ctx context.Context) (map[record.TopicPartition][]uint64, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	c, group := x.writer.cluster, x.writer.group
	topic, err := c.TopicFor(ctx, Name(group), kafka.ACLOperationRead)
	if err != nil {
		return nil, err
	}
	if topic.ID != x.topic {
		x.topic, x.next, x.keys = topic.ID, fetch.Oldest, map[key]bool{}
	}
	x.next, err = scan(ctx, c, group, x.next, func(k key, m *fetch.Message) bool {
		if m.Record().Value == nil {
			delete(x.keys, k)
		} else {
			x.keys[k] = true
		}
		return true
	})
	all := map[record.TopicPartition][]uint64{}
	for k := range x.keys {
		if !slices.Contains(all[k.source], k.series) {
			all[k.source] = append(all[k.source], k.series)
		}
	}
	return all, err
}

// Discard writes a tombstone for each listed record of these series. No commit may ever point at them again.
func (x *Index) Discard(ctx context.Context, dead map[record.TopicPartition][]uint64) error {
	var tombstones []producer.Record
	x.mu.Lock()
	for k := range x.keys {
		if slices.Contains(dead[k.source], k.series) {
			tombstones = append(tombstones, x.writer.record(k, nil))
		}
	}
	x.mu.Unlock()
	// A few at a time leave the producer's queue to the states.
	for some := range slices.Chunk(tombstones, 2000) {
		if _, err := x.writer.send(ctx, some); err != nil {
			return err
		}
	}
	return nil
}
