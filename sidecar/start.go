package sidecar

import (
	"context"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/sleep"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/start"
)

// locateTimeout is how long a new assignment waits for Kafka to say where its partitions stand.
const locateTimeout = 30 * time.Second

// startOn is the start setting for a topic. One that appeared or was recreated while we ran is read from its
// beginning, or what was written before we noticed it would be lost.
func (m *member) startOn(topic kafkaclient.Topic) config.Start {
	if slices.ContainsFunc(m.first, func(t kafkaclient.Topic) bool {
		return t.Name == topic.Name && !topic.Replaces(t.Fingerprint())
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
	if err := m.trySettleStart(ctx, topics); err != nil {
		m.log.Debug("leaving the start to the first assignment", "error", err)
	}
}

func (m *member) trySettleStart(ctx context.Context, topics []kafkaclient.Topic) error {
	starts, err := m.readStarts(ctx, topics)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		if err := starts.Locate(ctx, m.cluster, topic, m.startOn(topic)); err != nil {
			return err
		}
	}
	return m.cluster.Commit(ctx, m.cfg.Group, starts.Unsettled())
}

// readStarts keeps the pauses of a topic that was recreated, which Kafka deleted with its commits.
func (m *member) readStarts(ctx context.Context, topics []kafkaclient.Topic) (start.Starts, error) {
	starts, err := start.Read(ctx, m.cluster, m.cfg.Group, topics)
	m.owner.keepPauses(starts)
	return starts, err
}

// locate finds where newly assigned partitions go on from. Those that do not exist have no start.
func (m *member) locate(gained []record.TopicPartition) (start.Starts, error) {
	if len(gained) == 0 || m.life.Err() != nil {
		return nil, m.life.Err()
	}
	ctx, cancel := context.WithTimeout(m.life, locateTimeout)
	defer cancel()
	for {
		starts, err := m.tryLocate(ctx, gained)
		m.faults.note("read the group's offsets", err)
		if err == nil || !sleep.For(ctx, retryPause/4) {
			return starts, err
		}
	}
}

func (m *member) tryLocate(ctx context.Context, gained []record.TopicPartition) (start.Starts, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*adminTimeout)
	defer cancel()
	all := kafkaclient.Names(*m.topics.Load())
	for _, tp := range gained {
		all = append(all, tp.Topic)
	}
	slices.Sort(all)
	topics, err := m.describe(ctx, slices.Compact(all))
	if err != nil {
		return nil, err
	}
	starts, err := m.readStarts(ctx, topics)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		if slices.ContainsFunc(starts.Uncommitted(topic), func(tp record.TopicPartition) bool { return slices.Contains(gained, tp) }) {
			if err := m.begin(ctx, topic, starts); err != nil {
				return nil, err
			}
		}
	}
	for _, tp := range gained {
		if starts[tp].Reason == start.Recreated {
			m.log.Warn(membership.RecreatedLine, "partition", tp.String())
		}
	}
	return starts, nil
}

// begin completes starts for the partitions of a topic that have no commit.
func (m *member) begin(ctx context.Context, topic kafkaclient.Topic, starts start.Starts) error {
	setting := m.startOn(topic)
	if err := starts.Locate(ctx, m.cluster, topic, setting); err != nil {
		return err
	}
	// Another member may have settled the start since we last looked.
	now, err := start.Read(ctx, m.cluster, m.cfg.Group, []kafkaclient.Topic{topic})
	if err != nil {
		return err
	}
	for tp, s := range now {
		if s.HasCommit() {
			starts[tp] = s
		}
	}
	if len(now.Uncommitted(topic)) < topic.Partitions || setting == (config.Start{}) {
		return nil
	}
	// Without this, the other members would take their partitions for added ones.
	all := map[record.TopicPartition]kafkaclient.Commit{}
	for _, tp := range topic.List() {
		all[tp] = starts[tp].Stored.Commit(offsets.DefaultLimit)
	}
	answer := make(chan error, 1)
	go func() { answer <- m.commit(all) }()
	select {
	case err = <-answer:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		m.log.Warn("the start could not be committed for every partition; other members may begin earlier", "topic", topic.Name, "error", err)
	}
	return nil
}
