// Package statetopic owns the topic that keeps what a group's commits have no room for. A commit points at
// records there, so it stays atomic and fenced; package offsets owns the pointer and the records' values.
//
// The topic is compacted, and every record has a key of its own. So Kafka removes none until its series is
// discarded, which only a partition's owner decides.
package statetopic

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

// Name is the name of a group's state topic. It has the prefix that the documented ACLs grant, and the suffix
// that keeps a topic out of every release's pattern subscriptions.
func Name(group string) string {
	name := []byte(group)
	for i, c := range name {
		if letter := c | 0x20; (letter < 'a' || letter > 'z') && (c < '0' || c > '9') && c != '.' && c != '_' {
			name[i] = '-'
		}
	}
	const suffix, longest = ".state.dlq", 249
	return string(name[:min(len(name), longest-len(suffix))]) + suffix
}

// ErrMissing is Check's error for a topic that would be created when it is needed.
var ErrMissing = errors.New("does not exist yet")

// settings make Kafka remove discarded records within minutes. A cluster whose policy forbids them gets only the first.
var settings = []map[string]string{{
	"cleanup.policy":            "compact",
	"segment.ms":                "600000",
	"segment.bytes":             "16777216",
	"min.cleanable.dirty.ratio": "0.1",
	"delete.retention.ms":       "600000",
	"max.message.bytes":         "1048588",
}, {
	"cleanup.policy": "compact",
}}

// Check finds out whether a group's members could use its state topic. It creates nothing.
func Check(ctx context.Context, c *kafkaclient.Cluster, group string) error {
	err := inspect(ctx, c, Name(group))
	if errors.Is(err, ErrMissing) {
		if refusal := create(ctx, c, Name(group), true); refusal != nil {
			return refusal
		}
	}
	return err
}

// ensure creates the topic if it is missing.
func ensure(ctx context.Context, c *kafkaclient.Cluster, name string) error {
	err := inspect(ctx, c, name)
	if !errors.Is(err, ErrMissing) {
		return err
	}
	if err := create(ctx, c, name, false); err != nil {
		return err
	}
	// Brokers hear of a new topic a moment after the controller has made it.
	for errors.Is(err, ErrMissing) && sleep.For(ctx, 50*time.Millisecond) {
		err = inspect(ctx, c, name)
	}
	return err
}

func inspect(ctx context.Context, c *kafkaclient.Cluster, name string) error {
	topic, err := c.TopicFor(ctx, name, kafka.ACLOperationWrite)
	if err == nil {
		err = topic.Allows(kafka.ACLOperationRead)
	}
	switch code := kafkaclient.Code(err); {
	case code == kafka.ErrUnknownTopicOrPart:
		return fmt.Errorf("topic %q %w", name, ErrMissing)
	case code == kafka.ErrTopicAuthorizationFailed || errors.Is(err, kafkaclient.ErrNotAllowed):
		return fmt.Errorf("%w: grant Read, Write and, unless it exists, Create on topic %q", kafkaclient.ErrNotAllowed, name)
	case err != nil:
		return err
	}
	found, err := c.TopicSettings(ctx, []string{name})
	if policy := found[name]["cleanup.policy"].Value; policy != "" && policy != "compact" {
		return fmt.Errorf("topic %q has cleanup.policy=%s, under which records that are in use expire or others pile up; run: "+
			"kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config cleanup.policy=compact",
			name, policy, render.Shell(c.Brokers()), name)
	}
	return err
}

// create makes the topic, or in a dry run only asks whether the cluster would.
func create(ctx context.Context, c *kafkaclient.Cluster, name string, dryRun bool) (err error) {
	byPolicy := []kafka.ErrorCode{kafka.ErrPolicyViolation, kafka.ErrInvalidConfig, kafka.ErrInvalidRequest}
	for _, config := range settings {
		err = c.CreateTopic(ctx, kafka.TopicSpecification{Topic: name, NumPartitions: 1, ReplicationFactor: -1, Config: config}, dryRun)
		if !slices.Contains(byPolicy, kafkaclient.Code(err)) {
			break
		}
	}
	refusal, refused := errors.AsType[kafka.Error](err)
	switch {
	case err == nil && !dryRun:
		c.Log().Info("created the state topic", "topic", name)
	case refusal.Code() == kafka.ErrTopicAlreadyExists:
		return nil
	case refused && !kafkaclient.IsConnection(err):
		// The cluster's own advice is about reading and writing, so only the broker's words are kept.
		return fmt.Errorf("topic %q does not exist, and Pushka may not create it (%w); grant Create on it, or run: "+
			"kafka-topics.sh --bootstrap-server %s --create --topic %s --partitions 1 --config cleanup.policy=compact --config segment.ms=600000",
			name, refusal, render.Shell(c.Brokers()), name)
	}
	return err
}
