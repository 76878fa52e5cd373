package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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

// NeverJoined reports whether a group has only been committed to from outside. Its first member gives a
// group a protocol type, which it keeps when it is empty again.
func NeverJoined(d kafka.ConsumerGroupDescription) bool {
	return d.IsSimpleConsumerGroup && d.Type != kafka.ConsumerGroupTypeConsumer && len(d.Members) == 0
}

// TopicFor describes a topic, and fails unless it exists and allows the operation.
func (c *Cluster) TopicFor(ctx context.Context, name string, operation kafka.ACLOperation) (Topic, error) {
	topics, err := c.Topics(ctx, []string{name})
	if err != nil {
		return Topic{}, err
	}
	return topics[0], topics[0].Allows(operation)
}

// Allowed looks for an operation among those that a description grants. Brokers that do not tell leave
// the list empty.
func Allowed(granted []kafka.ACLOperation, wanted kafka.ACLOperation, kind, name string) error {
	if len(granted) == 0 || slices.Contains(granted, wanted) {
		return nil
	}
	return Denied(wanted, kind, name)
}

// Denied is the error that names a missing grant.
func Denied(wanted kafka.ACLOperation, kind string, names ...string) error {
	operation := wanted.String()[:1] + strings.ToLower(wanted.String()[1:])
	return fmt.Errorf(`%w: grant %s on %s "%s"`, ErrNotAllowed, operation, kind, strings.Join(names, `", "`))
}
