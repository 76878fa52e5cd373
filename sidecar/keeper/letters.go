package keeper

import (
	"context"
	"fmt"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/dlq"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/sleep"
	"github.com/pushka-sidecar/pushka/sidecar/reader"
)

const (
	// Starting again at a later offset costs about as much as reading this many letters.
	longestSkip = 20_000
	// A scan that has read nothing for stallTime is given up, and made again after failurePause.
	stallTime    = 30 * time.Second
	failurePause = time.Second
)

// bringLetters makes the scans that the holds ask for, until ctx ends. That must be only once there are no holds, since
// it may drop letters that a scan has chosen.
func (k *Keeper) bringLetters(ctx context.Context) {
	from := reader.New(k.cluster, k.Budget)
	defer from.Close()
	for pause := time.Duration(0); sleep.For(ctx, pause); {
		var plan *holds.Scan
		k.Dispatcher.Holds(func(s *dispatcher.Scheduler, now time.Time) { plan = s.PlanScan(now, k.Budget) })
		if pause = busyPause; plan == nil {
			continue
		}
		err := (&scan{Keeper: k, plan: plan, from: from, open: map[int32]*reading{}}).run(ctx)
		if k.note(ctx, readingLetters, err); err != nil {
			k.noteRefusal(err)
			pause = failurePause
		}
	}
}

// scan carries out a holds.Scan.
type scan struct {
	*Keeper
	plan  *holds.Scan
	from  *reader.Reader
	topic kafkaclient.Topic
	open  map[int32]*reading
}

// reading is how far a partition of the dead-letter topic has been read. source is nil before its start.
type reading struct {
	source    *reader.Partition
	name      record.TopicPartition
	next, end int64
}

func (r *reading) close() {
	if r.source != nil {
		r.source.Close()
	}
}

func (sc *scan) run(ctx context.Context) error {
	defer func() {
		for _, r := range sc.open {
			r.close()
		}
	}()
	if err := sc.begin(ctx); err != nil {
		return err
	}
	for readAt := time.Now(); sc.steer(); {
		chunks, err := sc.from.Read(ctx)
		for i := 0; i < len(chunks) && err == nil; i++ {
			err, readAt = sc.take(ctx, &chunks[i]), time.Now()
		}
		switch {
		case err != nil:
			return err
		case time.Since(readAt) > stallTime:
			return fmt.Errorf("topic %q has given nothing for %s", sc.topic.Name, stallTime)
		case ctx.Err() != nil:
			return ctx.Err()
		}
	}
	return nil
}

func (sc *scan) begin(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if sc.topic, err = sc.describe(ctx); err != nil {
		return err
	}
	var partitions []int32
	sc.Dispatcher.Holds(func(*dispatcher.Scheduler, time.Time) {
		partitions = sc.plan.Begin(holds.Topic{Fingerprint: sc.topic.Fingerprint(), Partitions: int32(sc.topic.Partitions)}) //nolint:gosec // Kafka counts them in 32 bits.
	})
	names := make([]record.TopicPartition, len(partitions))
	for i, partition := range partitions {
		names[i] = record.TopicPartition{Topic: sc.topic.Name, Partition: partition}
	}
	// This end lies past open transactions, which other writers of the topic may have. Ours may come after them.
	ends, err := sc.cluster.Ends(ctx, names)
	for name, end := range ends {
		sc.open[name.Partition] = &reading{name: name, end: end}
	}
	return err
}

// steer starts, moves and ends the readings, and reports whether any is left.
func (sc *scan) steer() bool {
	missing := 0
	sc.Dispatcher.Holds(func(*dispatcher.Scheduler, time.Time) {
		for partition, r := range sc.open {
			switch offset, wanted := sc.plan.Next(partition); {
			case !wanted || max(offset, r.next) >= r.end:
				missing += sc.plan.End(partition)
				r.close()
				delete(sc.open, partition)
			case r.source == nil || offset > r.next+longestSkip:
				r.close()
				r.source, r.next = sc.from.Open(reader.Source{Name: r.name, Topic: sc.topic.Fingerprint(), Offset: offset, LeaderEpoch: -1}), offset
				r.source.SetEnd(r.end)
			}
		}
	})
	if missing > 0 {
		sc.Log.Error("the letters of held keys are gone from the dead-letter topic; their keys go on", "topic", sc.topic.Name, "keys", missing)
	}
	return len(sc.open) > 0
}

func (sc *scan) take(ctx context.Context, c *reader.Chunk) error {
	r := sc.open[c.Partition.Name().Partition]
	switch {
	case r == nil || r.source != c.Partition:
		return nil
	case c.Err != nil:
		return sc.cluster.Explain(c.Err)
	case c.Truncated:
		return fmt.Errorf("%s has gone back to offset %d", r.name, c.Next)
	case c.Expired > 0:
		sc.Log.Error("retention has removed dead letters, which held keys may have had among them; lift it from the topic",
			"partition", r.name.String(), "from", c.ExpiredFrom, "offsets", c.Expired)
	}
	var letters []*holds.Letter
	for _, stored := range c.Records {
		r.source.Release(stored.Footprint())
		if l, err := dlq.Parse(stored); err == nil && sc.plan.Wants(l.Hold) {
			letters = append(letters, &holds.Letter{Record: l.Record, HoldID: l.Hold, At: record.Place{Partition: l.Partition, Offset: l.Offset}})
		}
	}
	r.next = c.Next
	return sc.deliver(ctx, letters)
}

// deliver takes the letters that the scan chooses through the stages, and into the dispatcher.
func (sc *scan) deliver(ctx context.Context, letters []*holds.Letter) error {
	var records []*record.Record
	chosen := letters[:0]
	sc.Dispatcher.Holds(func(*dispatcher.Scheduler, time.Time) {
		for _, l := range letters {
			if sc.plan.Choose(l) {
				chosen, records = append(chosen, l), append(records, l.Record)
			}
		}
	})
	if sc.Stages != nil && len(records) > 0 {
		if err := sc.Stages.Apply(ctx, records); err != nil {
			return err
		}
	}
	sc.Dispatcher.Holds(func(s *dispatcher.Scheduler, now time.Time) { s.AddLetters(now, chosen) })
	return nil
}
