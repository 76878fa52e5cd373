package statetopic

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// Writer writes a member's states. It reaches Kafka, and creates the topic, only once there is one to write.
// It is safe for concurrent use.
type Writer struct {
	cluster *kafkaclient.Cluster
	group   string
	// producer is its own, so that a slow state topic takes no room from dead letters, nor they from it.
	producer *producer.Producer
	// usable says that the topic has been checked, and has refused nothing since.
	usable atomic.Bool
}

// NewWriter must be followed by Close.
func NewWriter(c *kafkaclient.Cluster, group string, log *slog.Logger) *Writer {
	return &Writer{cluster: c, group: group, producer: producer.New(c, log)}
}

// Close fails the writes that are under way.
func (w *Writer) Close() { w.producer.Close() }

// Update is a partition's next state, and the series that it follows.
type Update struct {
	After offsets.Series
	State offsets.State
}

var errReplaced = errors.New("it has lost records, as when it is recreated")

// Write returns each partition's series once Kafka has confirmed all the records. After an error some may
// have been written, so none of the series may be continued.
func (w *Writer) Write(ctx context.Context, updates map[record.TopicPartition]Update) (map[record.TopicPartition]offsets.Series, error) {
	if !w.usable.Load() {
		if err := ensure(ctx, w.cluster, Name(w.group)); err != nil {
			return nil, err
		}
		w.usable.Store(true)
	}
	written := map[record.TopicPartition]offsets.Series{}
	var records []producer.Record
	var keys []key
	for name, u := range updates {
		series, values := u.After.Append(time.Now(), u.State, rand.Uint64()) //nolint:gosec // It need only be unique.
		written[name] = series
		for i, value := range values {
			k := key{name, series.Pointer.Series, series.Pointer.Records - len(values) + i}
			keys, records = append(keys, k), append(records, w.record(k, value))
		}
	}
	results, err := w.send(ctx, records)
	for i, result := range results {
		series := written[keys[i].source]
		if keys[i].number == 0 {
			series.Pointer.First = result.Offset
			written[keys[i].source] = series
		} else if result.Offset <= series.Pointer.First {
			err = errReplaced
		}
	}
	if err != nil {
		w.usable.Store(false)
		return nil, fmt.Errorf("writing to topic %q: %w", Name(w.group), err)
	}
	return written, nil
}

func (w *Writer) record(k key, value []byte) producer.Record {
	return producer.Record{Topic: Name(w.group), Partition: new(int32(0)), Key: k.encode(w.group), Value: value}
}

// send returns results only if every record was written.
func (w *Writer) send(ctx context.Context, records []producer.Record) ([]producer.Result, error) {
	results, err := w.producer.Send(ctx, records)
	if first, failed := producer.Failures(results); failed > 0 {
		return nil, results[first].Err
	}
	return results, err
}
