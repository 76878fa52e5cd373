package sidecar

import (
	"context"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/sleep"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
	"github.com/pushka-sidecar/pushka/sidecar/reader"
)

// overdrawnPause is how often a budget that is overdrawn is looked at.
const overdrawnPause = 5 * time.Millisecond

// batch is records of one partition on their way to its lanes.
type batch struct {
	to      *delivery
	records []*record.Record
}

// feed takes records from the reader, through the stages and into their lanes, until ctx ends. Nothing else
// waits for it, so it may itself wait for the app or for a schema registry.
func (s *subscription) feed(ctx context.Context) {
	defer s.reader.Close()
	for s.awaitDemand(ctx) {
		var batches []batch
		for _, c := range s.fetch(ctx, s.reader) {
			if d := s.deliveryOf(c.Partition); d != nil && s.trust(ctx, d, c) {
				batches = append(batches, s.take(d, c))
			}
		}
		if s.deliver(ctx, batches) {
			s.readOn(batches)
		}
	}
}

func (s *subscription) fetch(ctx context.Context, from *reader.Reader) []reader.Chunk {
	chunks, err := from.Read(ctx)
	if s.faults.note("fetch records", err); err != nil {
		sleep.For(ctx, retryPause)
	}
	return chunks
}

// deliveryOf returns nil unless source is the first read of a partition that is running.
func (s *subscription) deliveryOf(source *reader.Partition) *delivery {
	if d := s.owner.delivery(source.Name()); d != nil && d.source == source && !source.Closed() {
		return d
	}
	return nil
}

// deliver takes records through the stages and into their lanes, and returns false if ctx ends first.
func (s *subscription) deliver(ctx context.Context, batches []batch) bool {
	if s.plan(ctx, batches) != nil {
		return false
	}
	for _, b := range batches {
		if len(b.records) > 0 {
			s.dispatcher.Add(b.to.lanes, b.records)
		}
	}
	return true
}

// awaitDemand waits until more records would be of use, and returns false if ctx ends first. An overdrawn
// budget does not stop the reading while the app has nothing to do, since stuck keys may hold all of it.
func (s *subscription) awaitDemand(ctx context.Context) bool {
	for ctx.Err() == nil {
		switch {
		case !s.dispatcher.Hungry():
			select {
			case <-s.dispatcher.Appetite():
			case <-ctx.Done():
			}
		case s.reader.Overdrawn() && !s.dispatcher.Pulse().Starved:
			sleep.For(ctx, overdrawnPause)
		default:
			return true
		}
	}
	return false
}

// trust reports what a chunk says of its log, and returns false if that is no longer the one that d began with.
func (s *subscription) trust(ctx context.Context, d *delivery, c reader.Chunk) bool {
	name := d.Name
	topic := s.topicWatch.Source(ctx, name.Topic)
	if topic.Replaces(d.From.Topic) {
		s.followTopic(topic)
		return false
	}
	if c.Truncated {
		s.owner.step(func(m *membership.Machine, now time.Time) { m.Truncated(now, d.Partition, c.Next) })
		return false
	}
	if c.Expired > 0 {
		s.expired.Add(uint64(c.Expired))
		s.log.Error("retention removed records before the group read them; going on from the oldest that is left",
			"partition", name.String(), "from", c.ExpiredFrom, "to", c.ExpiredFrom+c.Expired, "offsets", c.Expired)
	}
	if !watchedFor(c.Err) {
		d.noteFault(s.cluster.ExplainMember(c.Err, s.cfg.Group, []kafkaclient.Topic{topic}))
	}
	return true
}

// take notes a chunk in its partition's offsets, and returns the records that are still to be finished.
func (s *subscription) take(d *delivery, c reader.Chunk) batch {
	read := uint64(len(c.Records) + c.Passed) //nolint:gosec // A count.
	s.consumed.Add(read)
	d.consumed.Add(read)
	bytes := footprint(c.Records)
	unfinished := d.Read(c.Records, c.LeaderEpoch, c.Next)
	if len(unfinished) < len(c.Records) {
		d.source.Release(bytes - footprint(unfinished))
	}
	return batch{d, unfinished}
}

// watchedFor reports whether err is one that the watchers find too. They also see when it is over.
func watchedFor(err error) bool {
	code := kafkaclient.Code(err)
	return kafkaclient.IsConnection(err) || code == kafka.ErrUnknownTopicOrPart || code == kafka.ErrUnknownTopic || code == kafka.ErrUnknownPartition
}

// plan applies the stages, and charges the budget for what they add.
func (s *subscription) plan(ctx context.Context, batches []batch) error {
	if s.stages == nil || len(batches) == 0 {
		return nil
	}
	var records []*record.Record
	before := make([]int64, len(batches))
	for i, b := range batches {
		records, before[i] = append(records, b.records...), footprint(b.records)
	}
	if err := s.stages.Apply(ctx, records); err != nil {
		return err
	}
	for i, b := range batches {
		b.to.source.Release(before[i] - footprint(b.records))
	}
	return nil
}

func footprint(records []*record.Record) (bytes int64) {
	for _, r := range records {
		bytes += r.Footprint()
	}
	return bytes
}
