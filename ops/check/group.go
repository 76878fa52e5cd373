package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/ops/group"
	"github.com/pushka-sidecar/pushka/sidecar"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// group checks that a sidecar may join the group, and could agree on an assignor with its members.
func (c *checker) group(ctx context.Context, sub *config.Subscription) (string, error) {
	s, err := group.New(c.cluster, sub).Snapshot(ctx)
	if err != nil {
		return "", err
	}
	if err := kafkaclient.Allowed(s.AuthorizedOperations, kafka.ACLOperationRead, "group", sub.Group); err != nil {
		return "", err
	}
	if !s.Live() {
		return sub.Group + " has no members now", nil
	}
	detail := fmt.Sprintf("%s has %s", sub.Group, render.Plural(len(s.Members), "member"))
	if s.PartitionAssignor == "" {
		return "", warning{fmt.Errorf("%s and is rebalancing, so its assignor is not known; check again", detail)}
	}
	detail += " and uses the " + s.PartitionAssignor + " assignor"
	const property = "partition.assignment.strategy"
	ours := cmp.Or(c.cfg.Kafka.Properties[property], "cooperative-sticky")
	// With the consumer protocol on either side, the broker does the assigning.
	brokerAssigns := s.Type == kafka.ConsumerGroupTypeConsumer || strings.EqualFold(c.cfg.Kafka.Properties["group.protocol"], "consumer")
	if !brokerAssigns && !slices.Contains(strings.Split(strings.ReplaceAll(ours, " ", ""), ","), s.PartitionAssignor) {
		return "", fmt.Errorf("%s, where this configuration has %s; set %s: %s in kafka.properties, or stop those members first", detail, ours, property, s.PartitionAssignor)
	}
	return detail, nil
}

func (c *checker) requests(ctx context.Context, sub *config.Subscription, topic kafkaclient.Topic) (string, error) {
	if _, err := requests.Read(ctx, c.cluster, sub.Group, topic.List()); err != nil {
		return "", warning{fmt.Errorf("a sidecar would run, but not follow them: %w", err)}
	}
	return "requests in group " + requests.Companion(sub.Group) + " can be read", nil
}

// start says where a sidecar would begin on a topic, and how much lies before it.
func (c *checker) start(ctx context.Context, sub *config.Subscription, topic kafkaclient.Topic) (string, error) {
	partitions := topic.List()
	commits, err := c.cluster.Committed(ctx, sub.Group, partitions)
	if err != nil {
		return "", err
	}
	starts, err := sidecar.Starts(ctx, c.cluster, sub.Group, sub.Start, []kafkaclient.Topic{topic})
	if err != nil {
		return "", err
	}
	first, err := c.cluster.Earliest(ctx, partitions)
	if err != nil {
		return "", err
	}
	ends, err := c.cluster.Latest(ctx, partitions)
	if err != nil {
		return "", err
	}
	var backlog, expired, paused int64
	for _, tp := range partitions {
		from := starts[tp]
		if commit, ok := commits[tp]; ok {
			from = commit.Offset
			expired += max(0, first[tp]-from)
			if state, _ := offsets.Decode(commit.Offset, commit.Metadata); state.Paused {
				paused++
			}
		}
		backlog += max(0, ends[tp]-max(from, first[tp]))
	}
	where := "goes on from the committed offsets"
	if len(commits) == 0 {
		where = fmt.Sprintf("has no offsets and begins at %s", sub.Start)
	}
	detail := fmt.Sprintf("on %s the group %s, with a backlog of %s", topic.Name, where, render.Plural(backlog, "record"))
	switch {
	case expired > 0:
		return "", warning{fmt.Errorf("%s; retention has removed %s that it had not reached", detail, render.Plural(expired, "offset"))}
	case paused > 0:
		return "", warning{fmt.Errorf("%s; an operator paused %s, which pushka resume undoes", detail, render.Plural(paused, "partition"))}
	}
	return detail, nil
}
