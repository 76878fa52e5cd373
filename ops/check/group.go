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
)

// group checks that a sidecar may join the group, and could agree on an assignor with its members.
func (c *checker) group(ctx context.Context, sub *config.Subscription) (string, error) {
	if err := c.sessionTimeout(); err != nil {
		return "", err
	}
	s, err := group.New(c.cluster, sub).Snapshot(ctx)
	if kafkaclient.Code(err) == kafka.ErrGroupAuthorizationFailed {
		return "", kafkaclient.Denied(kafka.ACLOperationRead, "group", sub.Group)
	} else if err != nil {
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
