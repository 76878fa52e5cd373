package dlq

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Which letters have been redriven is kept as receipts, in a topic beside the dead-letter topic. A committed
// offset would not do: filters leave any pattern of gaps, which commit metadata is too small for, and
// Kafka forgets an idle group's commits after a week, while letters stay for good.

const (
	receiptVersion = 1
	// lettersPerReceipt keeps a receipt far below any limit on a record, and bounds what reading one can cost.
	lettersPerReceipt = 10_000
)

// receipt is stored data, described in docs/dead-letters.md.
type receipt struct {
	Version int    `json:"version"`
	Group   string `json:"group"`
	// Topic and TopicID name the dead-letter topic. One that was recreated has new letters at the old offsets.
	Topic   string `json:"topic"`
	TopicID string `json:"topic_id"`
	// Runs are a partition, an offset, and how many letters from there on.
	Runs [][3]int64 `json:"runs"`
}

// receiptTopic ends in .dlq, so that no subscription's pattern matches it.
func (q *Queue) receiptTopic() string {
	return strings.TrimSuffix(q.sub.DeadLetter.Topic, ".dlq") + ".redriven.dlq"
}

// positions is a set, at about a bit for each offset of the stretches that it touches.
type positions map[page]*[pageSize / 64]uint64

type page struct {
	partition int32
	number    int64
}

const pageSize = 4096

func (s positions) add(p Position) {
	key := page{p.Partition, p.Offset / pageSize}
	if s[key] == nil {
		s[key] = new([pageSize / 64]uint64)
	}
	s[key][p.Offset%pageSize/64] |= 1 << (p.Offset % 64)
}

func (s positions) has(p Position) bool {
	bits := s[page{p.Partition, p.Offset / pageSize}]
	return bits != nil && bits[p.Offset%pageSize/64]&(1<<(p.Offset%64)) != 0
}

// loadReceipts returns the letters of a stretch that have been redriven.
func (q *Queue) loadReceipts(ctx context.Context, letters *stretch) (positions, error) {
	receipts, err := q.measure(ctx, q.receiptTopic(), time.Time{})
	if err != nil {
		return nil, err
	}
	redriven := positions{}
	return redriven, q.merge(ctx, receipts, func(m *kafka.Message) error {
		var r receipt
		if err := json.Unmarshal(m.Value, &r); err != nil || r.Version < receiptVersion {
			q.log.Warn("ignoring a record that is not a receipt of a redrive", "topic", receipts.Name,
				"partition", m.TopicPartition.Partition, "offset", int64(m.TopicPartition.Offset))
			return nil
		}
		if r.Version > receiptVersion {
			return fmt.Errorf("topic %q has a receipt of format version %d, and this Pushka reads %d: use a newer one", receipts.Name, r.Version, receiptVersion)
		}
		if r.Group == q.sub.Group && r.Topic == letters.Name && (r.TopicID == letters.ID || r.TopicID == "" || letters.ID == "") {
			r.addTo(redriven, letters)
		}
		return nil
	})
}

// addTo takes only what lies in the stretch, so that the set is bounded by the topic and not by what a receipt claims.
func (r *receipt) addTo(redriven positions, letters *stretch) {
	budget := int64(lettersPerReceipt)
	for _, run := range r.Runs {
		p := record.TopicPartition{Topic: letters.Name, Partition: int32(run[0])}
		count := max(min(run[2], budget), 0)
		budget -= count
		for offset := max(run[1], letters.from[p]); offset < min(run[1]+count, letters.to[p]); offset++ {
			redriven.add(Position{Partition: p.Partition, Offset: offset})
		}
	}
}

// writeReceipts records letters as redriven. They come in the order in which they were finished, and
// are written in it, so that no crash leaves a key's later letter recorded without its earlier one.
func (r *reading) writeReceipts(ctx context.Context, p *producer.Producer, finished []Position) error {
	for letters := range slices.Chunk(finished, lettersPerReceipt) {
		value, err := json.Marshal(receipt{receiptVersion, r.sub.Group, r.topic.Name, r.topic.ID, runsOf(letters)})
		if err != nil {
			return err
		}
		results, err := p.Send(ctx, []producer.Record{{Topic: r.receiptTopic(), Key: []byte(r.sub.Group), Value: value}})
		if err == nil {
			err = results[0].Err
		}
		if err != nil {
			return fmt.Errorf("cannot note in topic %q what has been redriven, so up to %d letters will be sent again: %w",
				r.receiptTopic(), len(finished), err)
		}
	}
	return nil
}

func runsOf(letters []Position) (runs [][3]int64) {
	slices.SortFunc(letters, func(a, b Position) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
	for i, p := range letters {
		if i > 0 && letters[i-1] == (Position{Partition: p.Partition, Offset: p.Offset - 1}) {
			runs[len(runs)-1][2]++
		} else {
			runs = append(runs, [3]int64{int64(p.Partition), p.Offset, 1})
		}
	}
	return runs
}
