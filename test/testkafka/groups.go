package testkafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Committed returns a group's commits on a topic, by partition.
func (c *Cluster) Committed(group, topic string) (commits map[int32]kadm.Offset) {
	c.t.Helper()
	c.retry(func(ctx context.Context) (err error) {
		commits, err = c.TryCommitted(ctx, group, topic)
		return err
	})
	return commits
}

// TryCommitted is Committed for a goroutine other than the test's, or a cluster that may be down.
func (c *Cluster) TryCommitted(ctx context.Context, group, topic string) (map[int32]kadm.Offset, error) {
	fetched, err := c.Admin.FetchOffsets(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		err = nil
	}
	commits := map[int32]kadm.Offset{}
	for partition, o := range fetched[topic] {
		if o.At >= 0 {
			commits[partition] = o.Offset
		}
	}
	return commits, errors.Join(err, fetched.Error())
}

// Member is one session in a group.
type Member struct {
	ID     string
	Static bool
}

// TryMembers returns a group's members under either protocol, by their client.id. Any goroutine may call it.
func (c *Cluster) TryMembers(ctx context.Context, group string) (map[string][]Member, error) {
	members := map[string][]Member{}
	modern, err := c.Admin.DescribeConsumerGroups(ctx, group)
	if err = errors.Join(err, modern[group].Err); !errors.Is(err, kerr.GroupIDNotFound) {
		for _, m := range modern[group].Members {
			members[m.ClientID] = append(members[m.ClientID], Member{m.MemberID, m.InstanceID != nil})
		}
		return members, err
	}
	classic, err := c.Admin.DescribeGroups(ctx, group)
	for _, m := range classic[group].Members {
		members[m.ClientID] = append(members[m.ClientID], Member{m.MemberID, m.InstanceID != nil})
	}
	if err = errors.Join(err, classic[group].Err); errors.Is(err, kerr.GroupIDNotFound) {
		// Nobody has joined yet.
		err = nil
	}
	return members, err
}

// Commit stores an offset for a group that has no members, as Kafka's reset tool would.
func (c *Cluster) Commit(group, topic string, partition int32, offset int64, metadata string) {
	c.t.Helper()
	c.CommitOffset(group, kadm.Offset{Topic: topic, Partition: partition, At: offset, LeaderEpoch: -1, Metadata: metadata})
}

// CommitOffset is Commit with a leader epoch, as a member's commit has.
func (c *Cluster) CommitOffset(group string, offset kadm.Offset) {
	c.t.Helper()
	var offsets kadm.Offsets
	offsets.Add(offset)
	c.retry(func(ctx context.Context) error { return c.Admin.CommitAllOffsets(ctx, group, offsets) })
}

// Lag returns how far a group's commits are from a topic's end. A partition with no commit counts from 0.
func (c *Cluster) Lag(group, topic string) (lag int64) {
	c.t.Helper()
	commits := c.Committed(group, topic)
	for partition, end := range c.Ends(topic) {
		lag += max(end-commits[partition].At, commits[partition].At-end)
	}
	return lag
}

// AwaitNoLag waits until the group has committed the end of every partition. Its patience runs from the
// last time that the lag changed, so that a long backlog needs no more of it than a short one.
func (c *Cluster) AwaitNoLag(group, topic string) {
	c.t.Helper()
	for lag := c.Lag(group, topic); lag > 0; {
		before := lag
		Eventually(c.t, func() error {
			if lag = c.Lag(group, topic); lag == before {
				return fmt.Errorf("group %s lags by %d on %s: it committed %v of %v", group, lag, topic, c.Committed(group, topic), c.Ends(topic))
			}
			return nil
		})
	}
}

// RemoveMembers ends the memberships of a classic group, as their sessions' timing out would.
func (c *Cluster) RemoveMembers(group string) {
	c.t.Helper()
	described, err := c.Admin.DescribeGroups(context.Background(), group)
	c.must(err, "describing group "+group)
	leave := kmsg.NewPtrLeaveGroupRequest()
	leave.Group = group
	for _, member := range described[group].Members {
		leave.Members = append(leave.Members, kmsg.LeaveGroupRequestMember{MemberID: member.MemberID})
	}
	_, err = leave.RequestWith(context.Background(), c.admin)
	c.must(err, "removing the members of group "+group)
}
