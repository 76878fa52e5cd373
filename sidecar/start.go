package sidecar

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/sleep"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// locateTimeout is how long a new assignment waits for Kafka to say where its partitions stand.
const locateTimeout = 30 * time.Second

// Starts says where a group would begin on each partition of the topics for which it has no offset:
// at start if it has none for the whole topic, and otherwise, as for a partition that was added later,
// at the beginning.
func Starts(
	ctx context.Context, c *kafkaclient.Cluster, group string, start config.Start, topics []kafkaclient.Topic,
) (map[record.TopicPartition]int64, error) {
	starts := map[record.TopicPartition]int64{}
	for _, topic := range topics {
		commits, err := c.Committed(ctx, group, topic.List())
		if err != nil {
			return nil, err
		}
		missing := slices.DeleteFunc(topic.List(), func(tp record.TopicPartition) bool {
			_, ok := commits[tp]
			return ok
		})
		var found map[record.TopicPartition]int64
		switch {
		case len(missing) == 0:
		case len(commits) == 0 && start.Latest:
			found, err = c.Latest(ctx, missing)
		case len(commits) == 0 && !start.Time.IsZero():
			found, err = c.At(ctx, missing, start.Time)
		default:
			found, err = c.Earliest(ctx, missing)
		}
		if err != nil {
			return nil, err
		}
		maps.Copy(starts, found)
	}
	return starts, nil
}

// startOn is the start for a topic. One that appeared or was recreated while we ran is read from its
// beginning, or what was written before we noticed it would be lost.
func (m *member) startOn(topic kafkaclient.Topic) config.Start {
	if slices.ContainsFunc(m.first, func(t kafkaclient.Topic) bool {
		return t.Name == topic.Name && !recreated(fingerprint(t), fingerprint(topic))
	}) {
		return m.cfg.Start
	}
	return config.Start{}
}

// settleStart commits the start of every partition before joining. Kafka takes such a commit only while
// the group is empty, so members that start together cannot overwrite each other's progress. If it
// fails, locate settles the start.
func (m *member) settleStart(ctx context.Context, topics []kafkaclient.Topic) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	for _, topic := range topics {
		starts, err := Starts(ctx, m.cluster, m.cfg.Group, m.startOn(topic), []kafkaclient.Topic{topic})
		if err == nil && len(starts) > 0 {
			commits := map[record.TopicPartition]kafkaclient.Commit{}
			for tp, offset := range starts {
				commits[tp] = kafkaclient.Commit{Offset: offset, Epoch: -1}
			}
			err = m.cluster.Commit(ctx, m.cfg.Group, commits)
		}
		if err != nil {
			m.log.Debug("leaving the start to the first assignment", "topic", topic.Name, "error", err)
		}
	}
}

// locate finds where newly assigned partitions go on from.
func (m *member) locate(gained []record.TopicPartition) (map[record.TopicPartition]position, error) {
	if len(gained) == 0 || m.staying.Err() != nil {
		return nil, m.staying.Err()
	}
	ctx, cancel := context.WithTimeout(m.staying, locateTimeout)
	defer cancel()
	for {
		positions, err := m.tryLocate(ctx, gained)
		m.faults.note("read the group's offsets", err)
		if err == nil || !sleep.For(ctx, retryPause/4) {
			return positions, err
		}
	}
}

func (m *member) tryLocate(ctx context.Context, gained []record.TopicPartition) (map[record.TopicPartition]position, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*adminTimeout)
	defer cancel()
	byTopic := map[string][]record.TopicPartition{}
	for _, tp := range gained {
		byTopic[tp.Topic] = append(byTopic[tp.Topic], tp)
	}
	topics, err := m.cluster.Topics(ctx, slices.Collect(maps.Keys(byTopic)))
	if err != nil {
		return nil, err
	}
	commits, err := m.cluster.Committed(ctx, m.cfg.Group, gained)
	if err != nil {
		return nil, err
	}
	positions := map[record.TopicPartition]position{}
	for _, topic := range topics {
		own := byTopic[topic.Name]
		if topic.Err == nil && slices.ContainsFunc(own, func(tp record.TopicPartition) bool { _, ok := commits[tp]; return !ok }) {
			if err := m.begin(ctx, topic, commits); err != nil {
				return nil, err
			}
		}
		for _, tp := range own {
			positions[tp] = m.resume(topic, tp, commits)
		}
	}

	// A request that stands is followed before the first delivery.
	pending, err := m.readRequests(ctx, gained)
	for tp, request := range pending {
		positions[tp] = follow(positions[tp], request)
	}
	return positions, err
}

// begin adds to commits the start of each partition of a topic that has none.
func (m *member) begin(ctx context.Context, topic kafkaclient.Topic, commits map[record.TopicPartition]kafkaclient.Commit) error {
	start := m.startOn(topic)
	starts, err := Starts(ctx, m.cluster, m.cfg.Group, start, []kafkaclient.Topic{topic})
	if err != nil {
		return err
	}
	// Another member may have settled the start since we last looked.
	settled, err := m.cluster.Committed(ctx, m.cfg.Group, topic.List())
	if err != nil {
		return err
	}
	var all []kafka.TopicPartition
	for tp, offset := range starts {
		commits[tp] = kafkaclient.Commit{Offset: offset, Epoch: -1}
		all = append(all, located(tp, offset, -1))
	}
	maps.Copy(commits, settled)
	if len(settled) == 0 && start != (config.Start{}) {
		// Without this, the other members would take their partitions for added ones.
		if err := m.commitWith(ctx, func() error { return m.send(all) }); err != nil {
			m.log.Warn("the start could not be committed for every partition; other members may begin earlier", "topic", topic.Name, "error", err)
		}
	}
	return nil
}

// resume reads a commit. A partition without one, as of a topic that was just deleted, begins at zero,
// which the client moves up to the oldest record.
func (m *member) resume(topic kafkaclient.Topic, tp record.TopicPartition, commits map[record.TopicPartition]kafkaclient.Commit) position {
	from := at(0)
	if commit, ok := commits[tp]; ok {
		from.State, _ = offsets.Decode(commit.Offset, commit.Metadata)
		from.epoch = commit.Epoch
	}
	if recreated(from.Topic, fingerprint(topic)) {
		m.log.Warn(recreatedLine, "partition", tp.String())
		from = from.movedTo(0)
	}
	from.Topic = fingerprint(topic)
	return from
}
