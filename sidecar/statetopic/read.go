package statetopic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/fetch"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// ErrUnread marks a failure to read records that may well be there.
var ErrUnread = errors.New("could not be read")

// Complete replaces each state that has a pointer with the whole of it. Where that cannot be read, the state
// keeps what its commit says and loses the pointer, and the reason is returned. Without pointers it asks Kafka nothing.
func Complete(ctx context.Context, c *kafkaclient.Cluster, group string, states map[record.TopicPartition]offsets.State) map[record.TopicPartition]error {
	found := map[record.TopicPartition]map[int][]byte{}
	from, wanted := int64(math.MaxInt64), 0
	for name, s := range states {
		if s.Outside.Set() {
			found[name], from, wanted = map[int][]byte{}, min(from, s.Outside.First), wanted+s.Outside.Records
		}
	}
	if wanted == 0 {
		return nil
	}
	_, readErr := scan(ctx, c, group, from, func(k key, m *fetch.Message) bool {
		pointer, values := states[k.source].Outside, found[k.source]
		if k.series == pointer.Series && k.number < pointer.Records && values[k.number] == nil {
			if value := m.Record().Value; value != nil {
				values[k.number], wanted = value, wanted-1
			}
		}
		return wanted > 0
	})
	failures := map[record.TopicPartition]error{}
	for name, values := range found {
		var records [][]byte
		for _, number := range slices.Sorted(maps.Keys(values)) {
			records = append(records, values[number])
		}
		var err error
		switch states[name], err = states[name].Complete(records); {
		case err == nil:
		case readErr == nil || kafkaclient.Code(readErr) == kafka.ErrUnknownTopicOrPart:
			failures[name] = fmt.Errorf("the state in topic %q is lost: %w", Name(group), cmp.Or(readErr, err))
		default:
			failures[name] = fmt.Errorf("the state in topic %q %w: %w", Name(group), ErrUnread, readErr)
		}
	}
	return failures
}

// scan shows visit the group's records from an offset on, until it returns false or the log ends. It returns
// the offset to go on from.
func scan(ctx context.Context, c *kafkaclient.Cluster, group string, from int64, visit func(key, *fetch.Message) bool) (int64, error) {
	place := record.TopicPartition{Topic: Name(group)}
	if _, err := c.TopicFor(ctx, place.Topic, kafka.ACLOperationRead); err != nil {
		return from, err
	}
	// The client can take a refusal for the log's end, and a record that is not found passes for lost.
	ends, err := c.Latest(ctx, []record.TopicPartition{place})
	if err != nil || from == ends[place] {
		return from, err
	}
	const fetchBytes = 4 << 20
	client, err := c.Fetcher(kafka.ConfigMap{
		"queued.max.messages.kbytes": fetchBytes >> 10, "fetch.max.bytes": fetchBytes, "queued.min.messages": 10_000,
		"fetch.queue.backoff.ms": 5, "fetch.wait.max.ms": 10,
	})
	if err != nil {
		return from, err
	}
	defer client.Close()
	for err = client.Start(place, from, -1); err == nil; err = cmp.Or(err, ctx.Err()) {
		messages := client.Take(100*time.Millisecond, fetchBytes)
		for i := range messages {
			switch m := &messages[i]; m.Kind() {
			case fetch.Record:
				from = m.Offset + 1
				if k, ours := decodeKey(group, m.Key()); ours && !visit(k, m) || from >= ends[place] {
					return from, nil
				}
			case fetch.End:
				if m.Offset >= ends[place] {
					return m.Offset, nil
				}
			case fetch.NotInLog:
				err = client.Start(place, fetch.Oldest, -1)
			case fetch.Failure:
				// The client tries again by itself, unless it is refused.
				if kafkaclient.Code(m.Err()) == kafka.ErrTopicAuthorizationFailed {
					err = kafkaclient.Denied(kafka.ACLOperationRead, "topic", place.Topic)
				}
			}
		}
	}
	return from, err
}
