package dlq

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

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
	// Discarded says that the runs' letters were given up, and not sent.
	Discarded bool `json:"discarded,omitempty"`
	// Holds have ended. That takes in all their letters, also a copy that a former owner writes afterwards.
	Holds []string `json:"holds,omitempty"`
}

// receipts is what the receipt topic says of a stretch of letters.
type receipts struct {
	redriven, discarded positions
	holds               map[record.HoldID]bool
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

func (q *Queue) loadReceipts(ctx context.Context, letters *stretch) (receipts, error) {
	found := receipts{positions{}, positions{}, map[record.HoldID]bool{}}
	receipts, err := q.measure(ctx, q.receiptTopic())
	if err != nil {
		return found, err
	}
	return found, q.merge(ctx, receipts, func(m *kafka.Message) error {
		var r receipt
		if err := json.Unmarshal(m.Value, &r); err != nil || r.Version < receiptVersion {
			q.log.Warn("ignoring a record that is not a receipt of a redrive", "topic", receipts.Name,
				"partition", m.TopicPartition.Partition, "offset", int64(m.TopicPartition.Offset))
			return nil
		}
		if r.Version > receiptVersion {
			return fmt.Errorf("topic %q has a receipt of format version %d, and this Pushka reads %d: use a newer one", receipts.Name, r.Version, receiptVersion)
		}
		if r.Group != q.sub.Group || r.Topic != letters.Name || r.TopicID != letters.ID && r.TopicID != "" && letters.ID != "" {
			return nil
		}
		for _, hold := range r.Holds {
			found.holds[parseHold(hold)] = true
		}
		if r.Discarded {
			r.addTo(found.discarded, letters)
		} else {
			r.addTo(found.redriven, letters)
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

// writeReceipts records letters as redriven or discarded. They come in the order in which they were finished, and
// are written in it, so that no crash leaves a key's later letter recorded without its earlier one.
func (r *reading) writeReceipts(ctx context.Context, p *producer.Producer, finished []Position, discarded bool) error {
	for letters := range slices.Chunk(finished, lettersPerReceipt) {
		if err := r.writeReceipt(ctx, p, receipt{TopicID: r.topic.ID, Runs: runsOf(letters), Discarded: discarded}); err != nil {
			return fmt.Errorf("cannot note in topic %q what has been done, so up to %d letters stay pending: %w", r.receiptTopic(), len(finished), err)
		}
	}
	return nil
}

// NoteEnded records holds as ended. It fails with ErrUnusable if waiting cannot help.
func (q *Queue) NoteEnded(ctx context.Context, p *producer.Producer, ended []record.HoldID) error {
	if !q.receiptsReady {
		if err := q.ensureReceipts(ctx); err != nil {
			return err
		}
	}
	q.receiptsReady = false
	for ids := range slices.Chunk(ended, lettersPerReceipt) {
		r := receipt{Runs: [][3]int64{}}
		for _, id := range ids {
			r.Holds = append(r.Holds, holdText(id))
		}
		if err := q.writeReceipt(ctx, p, r); err != nil {
			return fmt.Errorf("writing to topic %q: %w", q.receiptTopic(), err)
		}
	}
	q.receiptsReady = true
	return nil
}

func (q *Queue) writeReceipt(ctx context.Context, p *producer.Producer, r receipt) error {
	r.Version, r.Group, r.Topic = receiptVersion, q.sub.Group, q.sub.DeadLetter.Topic
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	results, err := p.Send(ctx, []producer.Record{{Topic: q.receiptTopic(), Key: []byte(q.sub.Group), Value: value}})
	if err != nil {
		return err
	}
	return results[0].Err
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
