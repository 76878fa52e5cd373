package dlq

import (
	"context"
	"errors"
	"fmt"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/stages"
)

// overtaking finds the letters whose keys have gone on: the group has finished a later record of the same lane,
// which is not a pending letter itself. Only the source topic can tell.
type overtaking struct {
	*reading
	policy dispatcher.Policy
	// stages is nil unless an ordering_key names the lanes.
	stages *stages.Stages
	// pending has the source positions of all pending letters, by topic.
	pending map[string]positions
	// open has the letters not yet known to be overtaken, by source partition and lane.
	open map[record.TopicPartition]map[string][]openLetter

	overtaken positions
	count     int64
}

type openLetter struct {
	at     Position
	source int64
}

var errAllFound = errors.New("every letter is overtaken")

func newOvertaking(r *reading) (o *overtaking, err error) {
	o = &overtaking{
		reading: r, policy: dispatcher.NewPolicy(r.sub), pending: map[string]positions{},
		open: map[record.TopicPartition]map[string][]openLetter{}, overtaken: positions{},
	}
	if r.sub.OrderingKey != "" {
		o.stages, err = stages.New(r.sub, r.log)
	}
	return o, err
}

func (o *overtaking) laneOf(ctx context.Context, r *record.Record) ([]byte, error) {
	if o.stages != nil {
		if err := o.stages.Apply(ctx, []*record.Record{r}); err != nil {
			return nil, err
		}
	}
	return o.policy.LaneKey(r), nil
}

// add takes a pending letter. picked says that a redrive would send it.
func (o *overtaking) add(ctx context.Context, e *Entry, picked bool) error {
	if o.pending[e.Record.Topic] == nil {
		o.pending[e.Record.Topic] = positions{}
	}
	if e.Record.Offset >= 0 {
		o.pending[e.Record.Topic].add(e.Source())
	}
	if !picked || e.Held() || e.beforeHolds {
		return nil
	}
	lane, err := o.laneOf(ctx, e.Record)
	if lane == nil {
		return err
	}
	source := e.sourcePartition()
	if o.open[source] == nil {
		o.open[source] = map[string][]openLetter{}
	}
	o.open[source][string(lane)] = append(o.open[source][string(lane)], openLetter{e.Position(), e.Record.Offset})
	return nil
}

// find returns the overtaken letters among those added, and their number.
func (o *overtaking) find(ctx context.Context) (positions, int64, error) {
	for topic := range o.pending {
		if err := o.search(ctx, topic); err != nil && !errors.Is(err, errAllFound) {
			return nil, 0, fmt.Errorf("looking for keys that have gone on, which --overtaken leaves out: %w", err)
		}
	}
	return o.overtaken, o.count, nil
}

func (o *overtaking) search(ctx context.Context, topic string) error {
	if o.done(topic) {
		return nil
	}
	s, err := o.measure(ctx, topic)
	if err != nil {
		return err
	}
	for source := range s.from {
		o.narrow(s, source)
	}
	return o.merge(ctx, s, func(m *kafka.Message) error {
		r := new(record.Record)
		kafkaclient.Fill(r, m)
		source := record.TopicPartition{Topic: topic, Partition: r.Partition}
		// A group whose commits have expired may have finished anything.
		commit, known := o.committed.partitions[source]
		if o.pending[topic].has(Position{Partition: r.Partition, Offset: r.Offset}) || known && !commit.Covers(r.Offset, r.Key) {
			return nil
		}
		lane, err := o.laneOf(ctx, r)
		if lane != nil && o.pass(source, string(lane), r.Offset) && o.done(topic) {
			return errAllFound
		}
		return err
	})
}

// narrow keeps a stretch to what may overtake a letter. What retention has removed may have done so.
func (o *overtaking) narrow(s *stretch, source record.TopicPartition) {
	from := s.to[source]
	for lane := range o.open[source] {
		o.pass(source, lane, s.from[source]-1)
	}
	for _, letters := range o.open[source] {
		for _, l := range letters {
			from = min(from, l.source+1)
		}
	}
	s.from[source] = from
	if commit, known := o.committed.partitions[source]; known {
		s.to[source] = min(s.to[source], commit.End)
	}
}

// pass notes that a lane has gone on to an offset, and reports whether that leaves its partition with no open letter.
func (o *overtaking) pass(source record.TopicPartition, lane string, offset int64) bool {
	lanes := o.open[source]
	if len(lanes[lane]) == 0 {
		return false
	}
	open := lanes[lane][:0]
	for _, l := range lanes[lane] {
		if l.source >= offset {
			open = append(open, l)
			continue
		}
		o.overtaken.add(l.at)
		o.count++
	}
	if lanes[lane] = open; len(open) == 0 {
		delete(lanes, lane)
	}
	return len(lanes) == 0
}

func (o *overtaking) done(topic string) bool {
	for source, lanes := range o.open {
		if source.Topic == topic && len(lanes) > 0 {
			return false
		}
	}
	return true
}
