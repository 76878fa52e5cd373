package kafkaclient

import (
	"context"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// TopicSettings returns each topic's configuration. It leaves out the topics that are missing, or whose
// settings we may not read.
func (c *Cluster) TopicSettings(ctx context.Context, topics []string) (map[string]map[string]kafka.ConfigEntryResult, error) {
	found := map[string]map[string]kafka.ConfigEntryResult{}
	if len(topics) == 0 {
		return found, nil
	}
	var request []kafka.ConfigResource
	for _, name := range sortedSet(topics) {
		request = append(request, kafka.ConfigResource{Type: kafka.ResourceTopic, Name: name})
	}
	results, err := Call(ctx, c, func(ctx context.Context, admin *kafka.AdminClient) ([]kafka.ConfigResourceResult, error) {
		return admin.DescribeConfigs(ctx, request)
	})
	if Code(err) == kafka.ErrUnsupportedFeature {
		return found, nil
	}
	for _, result := range results {
		if result.Error.Code() == kafka.ErrNoError {
			found[result.Name] = result.Config
		}
	}
	return found, err
}

// CreateTopic makes a topic, or in a dry run only asks whether the cluster would.
func (c *Cluster) CreateTopic(ctx context.Context, topic kafka.TopicSpecification, dryRun bool) error {
	_, err := Call(ctx, c, func(ctx context.Context, admin *kafka.AdminClient) (struct{}, error) {
		results, err := admin.CreateTopics(ctx, []kafka.TopicSpecification{topic}, kafka.SetAdminValidateOnly(dryRun))
		if err == nil && len(results) > 0 && results[0].Error.Code() != kafka.ErrNoError {
			err = results[0].Error
		}
		return struct{}{}, err
	})
	return err
}
