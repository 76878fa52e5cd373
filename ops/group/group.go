// Package group looks at a consumer group and changes it, from outside and through Kafka alone: its
// lag, and the seeks and pauses that its members follow.
package group

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/start"
)

// TP names a partition.
type TP = record.TopicPartition

// ParseLabel reads TOPIC/PARTITION, or a bare PARTITION, for which the topic is left empty.
func ParseLabel(s string) (TP, error) {
	topic, number, found := strings.Cut(s, "/")
	if !found {
		topic, number = "", s
	}
	n, err := strconv.ParseUint(number, 10, 31)
	if err != nil || found && topic == "" {
		return TP{}, fmt.Errorf("%q is not a partition; write it like orders/3", s)
	}
	return TP{Topic: topic, Partition: int32(n)}, nil
}

func compare(a, b TP) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// Group is a subscription's consumer group. If the subscription names no topics, it stands for those
// that the group reads.
type Group struct {
	cluster *kafkaclient.Cluster
	sub     *config.Subscription
}

// New does not reach Kafka yet.
func New(cluster *kafkaclient.Cluster, sub *config.Subscription) *Group { return &Group{cluster, sub} }

// Snapshot is a group's members and commits at one time.
type Snapshot struct {
	kafka.ConsumerGroupDescription
	Commits map[TP]kafkaclient.Commit
	// Owners has each assigned partition's member.
	Owners map[TP]kafka.MemberDescription
}

// Snapshot reads the members first, so that if there are none, the commits are their last word.
// A group that does not exist has neither.
func (g *Group) Snapshot(ctx context.Context) (*Snapshot, error) {
	description, err := g.cluster.Group(ctx, g.sub.Group)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{ConsumerGroupDescription: description, Owners: map[TP]kafka.MemberDescription{}}
	for _, member := range s.Members {
		for _, p := range member.Assignment.TopicPartitions {
			if p.Topic != nil {
				s.Owners[kafkaclient.Name(p)] = member
			}
		}
	}
	s.Commits, err = g.cluster.Committed(ctx, g.sub.Group, nil)
	return s, err
}

// Live reports whether the group has members, which alone may then commit.
func (s *Snapshot) Live() bool { return len(s.Members) > 0 }

// starts returns where the group would begin on the topics, given the requests that stand.
func (s *Snapshot) starts(topics []kafkaclient.Topic, standing map[TP]requests.Request) start.Starts {
	return start.Group{Commits: s.Commits, Requests: standing, NeverJoined: kafkaclient.NeverJoined(s.ConsumerGroupDescription)}.Decide(topics)
}

// foreign reports whether the members are some other kind of consumer. A sidecar may be given any
// client.id, but its commits give it away.
func (s *Snapshot) foreign() bool {
	for _, commit := range s.Commits {
		if _, ours := offsets.Decode(commit.Offset, commit.Metadata); ours {
			return false
		}
	}
	return s.Live() && !slices.ContainsFunc(s.Members, func(m kafka.MemberDescription) bool { return strings.HasPrefix(m.ClientID, "pushka") })
}

// topics returns the topics of the partitions that are assigned, and if wanted of those with commits.
func (s *Snapshot) topics(committed bool) []string {
	names := map[string]bool{}
	for tp := range s.Owners {
		names[tp.Topic] = true
	}
	for tp := range s.Commits {
		if committed {
			names[tp.Topic] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// open returns a snapshot of a group that must exist.
func (g *Group) open(ctx context.Context) (*Snapshot, error) {
	s, err := g.Snapshot(ctx)
	if err == nil && !s.Live() && len(s.Commits) == 0 {
		return nil, fmt.Errorf("group %q is unknown: it has no members and no offsets; check its name (a new group begins where its start setting says)", g.sub.Group)
	}
	return s, err
}

// describe returns the subscription's topics, or if it names none, those of fallback.
func (g *Group) describe(ctx context.Context, fallback []string) (topics []kafkaclient.Topic, err error) {
	if len(g.sub.Topics) > 0 {
		topics, err = g.cluster.Resolve(ctx, g.sub)
	} else {
		topics, err = g.cluster.Topics(ctx, fallback)
	}
	for _, topic := range topics {
		if topic.Err != nil {
			return nil, topic.Err
		}
	}
	return topics, err
}

// starts returns where the group would begin on the topics, and their partitions in order.
func (g *Group) starts(ctx context.Context, topics []kafkaclient.Topic) (start.Starts, []TP, error) {
	starts, err := start.Read(ctx, g.cluster, g.sub.Group, topics)
	return starts, slices.SortedFunc(maps.Keys(starts), compare), err
}

// settled reports whether the members have their partitions, with no rebalance under way.
func (s *Snapshot) settled() bool {
	return s.State == kafka.ConsumerGroupStateStable && len(s.Owners) > 0
}
