package sidecar

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

const (
	commitEvery      = 200 * time.Millisecond
	commitRetryPause = 50 * time.Millisecond
)

// commitChanges commits every partition that has changed. What fails stays changed, for the next round.
func (m *member) commitChanges(ctx context.Context) {
	if !slices.ContainsFunc(m.owned(), (*partition).needsCommit) {
		return
	}
	err := m.commitWith(ctx, func() error { return m.commit(m.owned()) })
	if err != nil && ctx.Err() == nil {
		m.commitErrors.Add(1)
	}
	if kafkaclient.IsFatal(err) {
		// Poll reports it too, but only after every record that the client has fetched.
		m.quit(fatal{m.explain(err)})
	} else if !duringRebalance(err) {
		m.faults.note("commit", m.explain(err))
	}
}

// commitForGood commits partitions that are about to be given up, and retries until ctx ends. It also
// waits for a commit in flight, which could otherwise land after the next owner's.
func (m *member) commitForGood(ctx context.Context, parts []*partition) error {
	for {
		err := m.commitWith(ctx, func() error { return m.commit(parts) })
		if kafkaclient.Code(err) == kafka.ErrUnknownTopicOrPart {
			parts = m.stillThere(ctx, parts)
		}
		if err == nil || evicted(err) || !sleep.For(ctx, commitRetryPause) {
			return err
		}
	}
}

// stillThere leaves out the partitions of topics that were deleted or recreated, which have nothing to commit.
func (m *member) stillThere(ctx context.Context, parts []*partition) []*partition {
	topics, _ := m.describe(ctx, each(parts, func(p *partition) string { return p.name.Topic }))
	var there []*partition
	for i, p := range parts {
		if topics == nil || kafkaclient.Code(topics[i].Err) != kafka.ErrUnknownTopicOrPart && !topics[i].Replaces(p.topic) {
			there = append(there, p)
		}
	}
	return there
}

// commitWith runs commit once no other is in flight. The client's commits have no timeout, so it may
// return at the end of ctx while commit goes on.
func (m *member) commitWith(ctx context.Context, commit func() error) error {
	select {
	case m.committing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	result := make(chan error, 1)
	go func() {
		defer func() { <-m.committing }()
		result <- commit()
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// commit stores the position of those of parts that have changed and are still ours.
func (m *member) commit(parts []*partition) error {
	owned := map[*partition]bool{}
	for _, p := range m.owned() {
		owned[p] = true
	}
	parts = slices.DeleteFunc(slices.Clone(parts), func(p *partition) bool { return !owned[p] || !p.needsCommit() })
	if len(parts) == 0 {
		return nil
	}
	commits, versions := make([]kafka.TopicPartition, len(parts)), make([]uint64, len(parts))
	for i, p := range parts {
		now, version := p.position(m.metadataLimit)
		commits[i], versions[i] = commitOf(p.name, now, m.metadataLimit), version
	}

	err := m.send(commits)
	if kafkaclient.CommitTooLarge(err) && m.metadataLimit > 0 {
		m.metadataLimit /= 2
		m.log.Warn("the broker refused the commit's metadata as too large; with less, a new owner may repeat more",
			"characters", m.metadataLimit)
		return m.commit(parts)
	}
	if err != nil {
		return err
	}
	for i, p := range parts {
		p.markCommitted(versions[i])
	}
	return nil
}

func (m *member) send(commits []kafka.TopicPartition) error {
	results, err := m.consumer.CommitOffsets(commits)
	for _, result := range results {
		if result.Error != nil {
			return result.Error
		}
	}
	return err
}

// evicted reports whether the group no longer counts us as a member, so that no commit can succeed.
func evicted(err error) bool {
	return kafkaclient.IsFatal(err) || slices.Contains([]kafka.ErrorCode{
		kafka.ErrUnknownMemberID, kafka.ErrFencedMemberEpoch, kafka.ErrAssignmentLost,
	}, kafkaclient.Code(err))
}

// duringRebalance reports whether err is one that rebalances cause, and cure.
func duringRebalance(err error) bool {
	return errors.Is(err, context.Canceled) || evicted(err) || slices.Contains([]kafka.ErrorCode{
		kafka.ErrRebalanceInProgress, kafka.ErrIllegalGeneration, kafka.ErrStaleMemberEpoch,
	}, kafkaclient.Code(err))
}
