package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
)

const (
	// readAhead is shared among the partitions, each of which gets at least leastShare.
	readAhead  = 16 << 20
	leastShare = 256 << 10
	// patience is how long Kafka may give nothing before a command fails.
	patience = time.Minute
	pollMs   = 100
)

// feed is one partition's records, read but not yet passed on.
type feed struct {
	// at is the next offset to read, and end the first not to.
	at     kafka.TopicPartition
	end    kafka.Offset
	queue  []*kafka.Message
	bytes  int
	paused bool
}

func (f *feed) done() bool { return f.at.Offset >= f.end }

// merger reads partitions side by side.
type merger struct {
	consumer *kafkaclient.Consumer
	feeds    []*feed // by partition
	share    int
}

// merge visits a stretch's records in the order in which they were written, as their timestamps tell it.
// Letters are partitioned by Kafka key, so only that order keeps the lanes of ordering_key and of
// ordering: partition. Within one millisecond, the offsets of the letters' sources decide.
func (q *Queue) merge(ctx context.Context, s *stretch, visit func(*kafka.Message) error) error {
	if s.size() == 0 {
		return nil
	}
	m, err := q.newMerger(s)
	if err != nil {
		return err
	}
	defer m.consumer.Close()
	for {
		moment, err := m.nextMoment(ctx)
		if err != nil {
			return q.cluster.Explain(fmt.Errorf("reading topic %q: %w", s.Name, err))
		}
		if len(moment) == 0 {
			return nil
		}
		slices.SortStableFunc(moment, func(a, b *kafka.Message) int { return cmp.Compare(sourceOffset(a), sourceOffset(b)) })
		for _, message := range moment {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := visit(message); err != nil {
				return err
			}
		}
	}
}

func sourceOffset(m *kafka.Message) int64 {
	for _, h := range slices.Backward(m.Headers) {
		if h.Key == HeaderOffset {
			offset, _ := strconv.ParseInt(string(h.Value), 10, 64)
			return offset
		}
	}
	return 0
}

func (q *Queue) newMerger(s *stretch) (*merger, error) {
	consumer, err := q.cluster.Consumer(kafka.ConfigMap{
		// The library demands a group, which this consumer never joins.
		"group.id":                   q.lockGroup(),
		"auto.offset.reset":          "earliest",
		"enable.partition.eof":       true,
		"queued.max.messages.kbytes": 2048,
		"queued.min.messages":        10_000,
		"fetch.max.bytes":            1 << 20,
		"max.partition.fetch.bytes":  128 << 10,
		"fetch.queue.backoff.ms":     10,
		"fetch.wait.max.ms":          20,
	})
	if err != nil {
		return nil, err
	}
	m := &merger{consumer: consumer, share: max(readAhead/s.Partitions, leastShare)}
	var assignment []kafka.TopicPartition
	for _, p := range kafkaclient.Partitions(s.List()) {
		p.Offset = kafka.Offset(s.from[kafkaclient.Name(p)])
		f := &feed{at: p, end: kafka.Offset(s.to[kafkaclient.Name(p)])}
		if m.feeds = append(m.feeds, f); !f.done() {
			assignment = append(assignment, p)
		}
	}
	if err := consumer.Assign(assignment); err != nil {
		return nil, errors.Join(err, consumer.Close())
	}
	return m, nil
}

// nextMoment takes the oldest records that have one timestamp; none at the end.
func (m *merger) nextMoment(ctx context.Context) (moment []*kafka.Message, err error) {
	for bytes := 0; bytes < readAhead; {
		var oldest *feed
		for _, f := range m.feeds {
			if err := m.fill(ctx, f); err != nil {
				return nil, err
			}
			if len(f.queue) > 0 && (oldest == nil || f.queue[0].Timestamp.Before(oldest.queue[0].Timestamp)) {
				oldest = f
			}
		}
		if oldest == nil || len(moment) > 0 && !oldest.queue[0].Timestamp.Equal(moment[0].Timestamp) {
			break
		}
		head := oldest.queue[0]
		oldest.queue[0], oldest.queue = nil, oldest.queue[1:]
		oldest.bytes -= footprint(head)
		moment, bytes = append(moment, head), bytes+footprint(head)
	}
	return moment, nil
}

func footprint(m *kafka.Message) int {
	const perMessage, perHeader = 200, 48
	n := perMessage + len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		n += perHeader + len(h.Key) + len(h.Value)
	}
	return n
}

// fill polls until f has a record or has ended.
func (m *merger) fill(ctx context.Context, f *feed) error {
	if len(f.queue) > 0 || f.done() {
		return nil
	}
	if f.paused {
		f.paused = false
		at := []kafka.TopicPartition{f.at}
		if err := m.consumer.Resume(at); err != nil {
			return err
		}
		// Only to wake the fetcher, which may otherwise sleep for a second.
		_, _ = m.consumer.SeekPartitions(at)
	}
	for deadline := time.Now().Add(patience); len(f.queue) == 0 && !f.done(); {
		if err := ctx.Err(); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("partition %d has given nothing for %v", f.at.Partition, patience)
		}
		if err := m.take(m.consumer.Poll(pollMs)); err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) take(event kafka.Event) error {
	var f *feed
	switch e := event.(type) {
	case *kafka.Message:
		if e.TopicPartition.Error != nil {
			return e.TopicPartition.Error
		}
		// A pause can repeat a record.
		if f = m.feeds[e.TopicPartition.Partition]; e.TopicPartition.Offset < f.at.Offset {
			return nil
		}
		if f.at.Offset = e.TopicPartition.Offset + 1; e.TopicPartition.Offset < f.end {
			f.queue, f.bytes = append(f.queue, e), f.bytes+footprint(e)
		}
	case kafka.PartitionEOF:
		// The last offsets may hold no record.
		f = m.feeds[e.Partition]
		f.at.Offset = max(f.at.Offset, e.Offset)
	case kafka.Error:
		if kafkaclient.IsConnection(e) || e.Code() == kafka.ErrGroupAuthorizationFailed {
			return nil
		}
		return e
	default:
		return nil
	}
	if f.paused || !f.done() && f.bytes < m.share {
		return nil
	}
	f.paused = true
	return m.consumer.Pause([]kafka.TopicPartition{f.at})
}
