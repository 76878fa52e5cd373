package kafkaclient

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Retention returns how long each topic keeps its records. It leaves out those that keep them for ever, and
// those whose settings we may not read.
func (c *Cluster) Retention(ctx context.Context, topics []string) (map[string]time.Duration, error) {
	if len(topics) == 0 {
		return nil, nil //nolint:nilnil // An empty map.
	}
	request := make([]kafka.ConfigResource, len(topics))
	for i, name := range topics {
		request[i] = kafka.ConfigResource{Type: kafka.ResourceTopic, Name: name}
	}
	results, err := Call(ctx, c, func(ctx context.Context, admin *kafka.AdminClient) ([]kafka.ConfigResourceResult, error) {
		return admin.DescribeConfigs(ctx, request)
	})
	periods := map[string]time.Duration{}
	for _, topic := range results {
		ms, _ := strconv.ParseInt(topic.Config["retention.ms"].Value, 10, 64)
		if ms > 0 && ms < math.MaxInt64/int64(time.Millisecond) && strings.Contains(topic.Config["cleanup.policy"].Value, "delete") {
			periods[topic.Name] = time.Duration(ms) * time.Millisecond
		}
	}
	return periods, err
}
