package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Earliest returns the offset at which each partition's log starts.
func (c *Cluster) Earliest(ctx context.Context, partitions []TP) (map[TP]int64, error) {
	return c.listOffsets(ctx, partitions, kafka.EarliestOffsetSpec, kafka.IsolationLevelReadCommitted)
}

// Latest returns the end of each partition, as a reader of committed records sees it.
func (c *Cluster) Latest(ctx context.Context, partitions []TP) (map[TP]int64, error) {
	return c.listOffsets(ctx, partitions, kafka.LatestOffsetSpec, kafka.IsolationLevelReadCommitted)
}

// Ends returns the end of each partition as Kafka's own tools show it: past the records of open transactions.
func (c *Cluster) Ends(ctx context.Context, partitions []TP) (map[TP]int64, error) {
	return c.listOffsets(ctx, partitions, kafka.LatestOffsetSpec, kafka.IsolationLevelReadUncommitted)
}

// At returns each partition's first offset stamped t or later, and its end where there is none.
func (c *Cluster) At(ctx context.Context, partitions []TP, t time.Time) (map[TP]int64, error) {
	// The ends are read first, so that a record written between the two calls is not passed over.
	offsets, err := c.Latest(ctx, partitions)
	if err != nil {
		return nil, err
	}
	// Negative times have special meanings to Kafka.
	found, err := c.listOffsets(ctx, partitions, kafka.NewOffsetSpecForTimestamp(max(t.UnixMilli(), 0)), kafka.IsolationLevelReadCommitted)
	if err != nil {
		return nil, err
	}
	for partition, offset := range found {
		if offset >= 0 {
			offsets[partition] = offset
		}
	}
	return offsets, nil
}

func (c *Cluster) listOffsets(ctx context.Context, partitions []TP, spec kafka.OffsetSpec, isolation kafka.IsolationLevel) (map[TP]int64, error) {
	if len(partitions) == 0 {
		return map[TP]int64{}, nil
	}
	request := make(map[kafka.TopicPartition]kafka.OffsetSpec, len(partitions))
	for _, p := range Partitions(partitions) {
		request[p] = spec
	}
	return Call(ctx, c, func(ctx context.Context, admin *kafka.AdminClient) (map[TP]int64, error) {
		result, err := admin.ListOffsets(ctx, request, kafka.SetAdminIsolationLevel(isolation), kafka.SetAdminRequestTimeout(attemptTimeout))
		if err != nil {
			return nil, err
		}
		offsets := make(map[TP]int64, len(partitions))
		for p, info := range result.ResultInfos {
			if info.Error.Code() != kafka.ErrNoError {
				return nil, partitionError(p, info.Error)
			}
			offsets[Name(p)] = int64(info.Offset)
		}
		return offsets, nil
	})
}

// Commit is a group's position on a partition.
type Commit struct {
	Offset int64
	// Epoch is the leader epoch, or -1 for none.
	Epoch    int32
	Metadata string
}

// Committed returns a group's commits on the given partitions, or on all of them if that is nil.
// A partition with no commit is left out.
func (c *Cluster) Committed(ctx context.Context, group string, partitions []TP) (map[TP]Commit, error) {
	commits := map[TP]Commit{}
	if partitions != nil && len(partitions) == 0 {
		return commits, nil
	}
	if group == "" {
		return nil, errors.New("reading offsets: the group has no name")
	}
	c.adoptGroup(group)
	request := []kafka.ConsumerGroupTopicPartitions{{Group: group, Partitions: Partitions(partitions)}}
	found, err := Call(ctx, c, func(ctx context.Context, admin *kafka.AdminClient) ([]kafka.TopicPartition, error) {
		result, err := admin.ListConsumerGroupOffsets(ctx, request)
		return groupResult(result.ConsumerGroupsTopicPartitions, err)
	})
	// Some brokers answer so for a group that has never committed.
	if err != nil && Code(err) != kafka.ErrGroupIDNotFound {
		return nil, fmt.Errorf("reading the offsets of group %q: %w", group, err)
	}
	for _, p := range found {
		if p.Offset < 0 {
			continue
		}
		commit := Commit{Offset: int64(p.Offset), Epoch: -1}
		if p.LeaderEpoch != nil {
			commit.Epoch = *p.LeaderEpoch
		}
		if p.Metadata != nil {
			commit.Metadata = *p.Metadata
		}
		commits[Name(p)] = commit
	}
	return commits, nil
}

// Commit sets a group's offsets from outside. Kafka refuses that, with ErrUnknownMemberID, while
// the group has members.
func (c *Cluster) Commit(ctx context.Context, group string, commits map[TP]Commit) error {
	if len(commits) == 0 {
		return nil
	}
	request := []kafka.ConsumerGroupTopicPartitions{{Group: group, Partitions: commitList(commits)}}
	_, err := Call(ctx, c, func(ctx context.Context, admin *kafka.AdminClient) ([]kafka.TopicPartition, error) {
		result, err := admin.AlterConsumerGroupOffsets(ctx, request)
		return groupResult(result.ConsumerGroupsTopicPartitions, err)
	})
	if err != nil {
		return fmt.Errorf("committing offsets for group %q: %w", group, err)
	}
	return nil
}

// commitList gives commits in the client's form.
func commitList(commits map[TP]Commit) (list []kafka.TopicPartition) {
	for name, commit := range commits {
		list = append(list, kafka.TopicPartition{
			Topic: &name.Topic, Partition: name.Partition,
			Offset: kafka.Offset(commit.Offset), LeaderEpoch: &commit.Epoch, Metadata: &commit.Metadata,
		})
	}
	return list
}

// CommitTooLarge reports whether a commit may pass with less metadata. A broker limits each partition's, and
// also the whole commit, which it stores as one batch.
func CommitTooLarge(err error) bool {
	return Code(err) == kafka.ErrOffsetMetadataTooLarge || Code(err) == kafka.ErrInvalidCommitOffsetSize
}

// groupResult returns the partitions of an answer about one group, or the first error in it.
func groupResult(groups []kafka.ConsumerGroupTopicPartitions, err error) ([]kafka.TopicPartition, error) {
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	for _, p := range groups[0].Partitions {
		if p.Error != nil {
			return nil, partitionError(p, p.Error)
		}
	}
	return groups[0].Partitions, nil
}

func partitionError(p kafka.TopicPartition, err error) error {
	return fmt.Errorf("%s: %w", Name(p), err)
}
