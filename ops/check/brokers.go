package check

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// brokers reaches the cluster, and keeps one broker's settings if we may read them.
func (c *checker) brokers(ctx context.Context) (string, error) {
	cluster, err := kafkaclient.Call(ctx, c.cluster, func(ctx context.Context, admin *kafka.AdminClient) (kafka.DescribeClusterResult, error) {
		return admin.DescribeCluster(ctx)
	})
	if err == nil && len(cluster.Nodes) > 0 && c.cfg.Kafka.Properties[sessionTimeout] != "" {
		broker := []kafka.ConfigResource{{Type: kafka.ResourceBroker, Name: strconv.Itoa(cluster.Nodes[0].ID)}}
		results, _ := kafkaclient.Call(ctx, c.cluster, func(ctx context.Context, admin *kafka.AdminClient) ([]kafka.ConfigResourceResult, error) {
			return admin.DescribeConfigs(ctx, broker)
		})
		for _, result := range results {
			c.brokerSettings = result.Config
		}
	}
	return render.Plural(len(cluster.Nodes), "broker"), err
}

const sessionTimeout = "session.timeout.ms"

// sessionTimeout fails if the brokers would refuse a member for it.
func (c *checker) sessionTimeout() error {
	ours, oursErr := strconv.Atoi(strings.TrimSpace(c.cfg.Kafka.Properties[sessionTimeout]))
	least, leastErr := strconv.Atoi(c.brokerSettings["group.min.session.timeout.ms"].Value)
	most, mostErr := strconv.Atoi(c.brokerSettings["group.max.session.timeout.ms"].Value)
	if known := oursErr == nil && leastErr == nil && mostErr == nil; !known || least <= ours && ours <= most {
		return nil
	}
	return c.cluster.Explain(fmt.Errorf("the brokers take %d to %d: %w", least, most,
		kafka.NewError(kafka.ErrInvalidSessionTimeout, kafka.ErrInvalidSessionTimeout.String(), false)))
}
