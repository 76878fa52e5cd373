package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// ErrNotAllowed means that a topic or group can be seen, but not used as wanted.
var ErrNotAllowed = errors.New("an ACL is missing")

var errUndescribed = errors.New("the broker's answer does not describe it")

// Group describes a consumer group, with what we may do to it. One that does not exist has no members.
func (c *Cluster) Group(ctx context.Context, name string) (kafka.ConsumerGroupDescription, error) {
	d, err := Call(ctx, c, func(ctx context.Context, admin *kafka.AdminClient) (d kafka.ConsumerGroupDescription, err error) {
		result, err := admin.DescribeConsumerGroups(ctx, []string{name}, kafka.SetAdminOptionIncludeAuthorizedOperations(true))
		if err != nil {
			return d, err
		}
		if len(result.ConsumerGroupDescriptions) != 1 {
			return d, errUndescribed
		}
		d = result.ConsumerGroupDescriptions[0]
		if code := d.Error.Code(); code != kafka.ErrNoError && code != kafka.ErrGroupIDNotFound {
			return d, d.Error
		}
		return d, nil
	})
	if err != nil {
		return d, fmt.Errorf("describing group %q: %w", name, err)
	}
	return d, nil
}

// TopicFor describes a topic, and fails unless it exists and allows the operation.
func (c *Cluster) TopicFor(ctx context.Context, name string, operation kafka.ACLOperation) (Topic, error) {
	d, err := Call(ctx, c, func(ctx context.Context, admin *kafka.AdminClient) (d kafka.TopicDescription, err error) {
		result, err := admin.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames([]string{name}),
			kafka.SetAdminOptionIncludeAuthorizedOperations(true), kafka.SetAdminRequestTimeout(attemptTimeout))
		if err != nil {
			return d, err
		}
		if len(result.TopicDescriptions) != 1 {
			return d, fmt.Errorf("topic %q: %w", name, errUndescribed)
		}
		if d = result.TopicDescriptions[0]; d.Error.Code() != kafka.ErrNoError {
			return d, fmt.Errorf("topic %q: %w", name, d.Error)
		}
		return d, nil
	})
	if err != nil {
		return Topic{}, err
	}
	return c.topic(name, d), Allowed(d.AuthorizedOperations, operation, "topic", name)
}

// Allowed looks for an operation among those that a description grants. Brokers that do not tell leave
// the list empty.
func Allowed(granted []kafka.ACLOperation, wanted kafka.ACLOperation, kind, name string) error {
	if len(granted) == 0 || slices.Contains(granted, wanted) {
		return nil
	}
	return fmt.Errorf("%w: grant %s on %s %q", ErrNotAllowed, wanted, kind, name)
}
