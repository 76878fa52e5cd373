package kafkaclient

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// Topic is what the cluster says about a topic.
type Topic struct {
	Name string
	// ID changes when the topic is recreated. It is empty if the brokers do not tell.
	ID         string
	Partitions int
	// Err is set if the topic is missing or forbidden.
	Err error
	// granted is what we may do to the topic; empty if the brokers do not tell.
	granted []kafka.ACLOperation
}

// Allows fails unless the topic exists, and may be used so.
func (t Topic) Allows(operation kafka.ACLOperation) error {
	if t.Err != nil {
		return t.Err
	}
	return Allowed(t.granted, operation, "topic", t.Name)
}

// Names returns the topics' names.
func Names(topics []Topic) []string {
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Name
	}
	return names
}

// Fingerprint tells a topic from another of the same name. It is zero if the brokers give no id.
// Commits store it, so it must not change.
func (t Topic) Fingerprint() uint32 { return crc32.ChecksumIEEE([]byte(t.ID)) }

// Replaces reports whether t is known to be another topic than the one with this fingerprint.
func (t Topic) Replaces(fingerprint uint32) bool {
	return fingerprint != 0 && t.ID != "" && fingerprint != t.Fingerprint()
}

// List names the topic's partitions.
func (t Topic) List() []TP {
	partitions := make([]TP, t.Partitions)
	for i := range int32(t.Partitions) {
		partitions[i] = TP{Topic: t.Name, Partition: i}
	}
	return partitions
}

// Topics describes the named topics, in the order given.
func (c *Cluster) Topics(ctx context.Context, names []string) ([]Topic, error) {
	if len(names) == 0 {
		return nil, nil
	}
	distinct := kafka.NewTopicCollectionOfTopicNames(sortedSet(names))
	return Call(ctx, c, func(ctx context.Context, admin *kafka.AdminClient) ([]Topic, error) {
		result, err := admin.DescribeTopics(ctx, distinct, kafka.SetAdminOptionIncludeAuthorizedOperations(true), kafka.SetAdminRequestTimeout(attemptTimeout))
		if err != nil {
			return nil, err
		}
		described := make(map[string]kafka.TopicDescription, len(names))
		for _, d := range result.TopicDescriptions {
			if isTransient(d.Error) {
				return nil, fmt.Errorf("topic %q: %w", d.Name, d.Error)
			}
			described[d.Name] = d
		}
		topics := make([]Topic, len(names))
		for i, name := range names {
			topics[i] = c.topic(name, described[name])
		}
		return topics, nil
	})
}

func (c *Cluster) topic(name string, d kafka.TopicDescription) Topic {
	if d.Name == "" {
		d.Error = kafka.NewError(kafka.ErrUnknownTopicOrPart, "", false)
	}
	if d.Error.Code() != kafka.ErrNoError {
		return Topic{Name: name, Err: c.Explain(fmt.Errorf("topic %q: %w", name, d.Error))}
	}
	topic := Topic{Name: name, Partitions: len(d.Partitions), granted: d.AuthorizedOperations}
	if d.TopicID.GetMostSignificantBits() != 0 || d.TopicID.GetLeastSignificantBits() != 0 {
		topic.ID = d.TopicID.String()
	}
	return topic
}

// Resolve returns the topics that a subscription names and those that its patterns match now,
// sorted. With a pattern it reads the metadata of the whole cluster.
func (c *Cluster) Resolve(ctx context.Context, sub *config.Subscription) ([]Topic, error) {
	names := slices.DeleteFunc(slices.Clone(sub.Topics), func(t string) bool { return strings.HasPrefix(t, "^") })
	if len(names) < len(sub.Topics) {
		all, err := Call(ctx, c, func(_ context.Context, admin *kafka.AdminClient) (*kafka.Metadata, error) {
			return admin.GetMetadata(nil, true, int(attemptTimeout.Milliseconds()))
		})
		if err != nil {
			return nil, err
		}
		for name := range all.Topics {
			if sub.Matches(name) {
				names = append(names, name)
			}
		}
	}
	topics, err := c.Topics(ctx, sortedSet(names))
	// A match that was deleted a moment ago is no fault of the subscription.
	return slices.DeleteFunc(topics, func(t Topic) bool { return t.Err != nil && !slices.Contains(sub.Topics, t.Name) }), err
}

func sortedSet(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
