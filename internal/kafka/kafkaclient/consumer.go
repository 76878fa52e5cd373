package kafkaclient

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Consumer is a consumer whose credentials are kept fresh and whose Close is safe.
type Consumer struct {
	*kafka.Consumer
	stale  <-chan struct{}
	forget func()
	// abandoned is closed with the cluster.
	abandoned <-chan struct{}

	// static and classic describe its membership: with an instance id, and under the classic protocol.
	static, classic    bool
	ownInstance        bool
	failed, subscribed atomic.Bool
}

// Consumer makes a consumer. The user's properties override defaults, except for group.id,
// auto.offset.reset and enable.partition.eof. It never commits by itself and reads committed only.
func (c *Cluster) Consumer(defaults kafka.ConfigMap) (*Consumer, error) {
	return c.newConsumer(consumerProperties(defaults, c.properties))
}

// UntunedConsumer makes a consumer for a group of Pushka's own, with exactly these settings for its membership.
func (c *Cluster) UntunedConsumer(required kafka.ConfigMap) (*Consumer, error) {
	return c.newConsumer(c.untuned(required))
}

// untuned leaves out the user's tuning of consumers and producers, and with it any static membership.
func (c *Cluster) untuned(required kafka.ConfigMap) kafka.ConfigMap {
	tuning := slices.Concat(consumerOnly, producerOnly, []string{"message.max.bytes", "receive.message.max.bytes"})
	return layered(nil, nil, merge(tuning, c.properties), merge(nil, required, kafka.ConfigMap{"enable.auto.commit": false}))
}

func (c *Cluster) newConsumer(properties kafka.ConfigMap) (*Consumer, error) {
	stale := c.connect(properties)
	client, err := kafka.NewConsumer(&properties)
	if err != nil {
		return nil, fmt.Errorf("creating a Kafka consumer: %w", err)
	}
	return &Consumer{
		Consumer: client, stale: stale, forget: c.keyring.enrol(client), abandoned: c.admin.closed,
		static:  text(properties, "group.instance.id") != "",
		classic: !strings.EqualFold(text(properties, "group.protocol"), "consumer"),
	}, nil
}

// Poll returns the next event, or nil. Errors for which IsConnection holds are in the log already.
func (c *Consumer) Poll(timeoutMs int) kafka.Event {
	event := c.Consumer.Poll(timeoutMs)
	switch e := event.(type) {
	case kafka.OAuthBearerTokenRefresh:
		// The keyring renews tokens on its own clock, so that a consumer which polls rarely stays signed in.
		return nil
	case kafka.Error:
		if e.IsFatal() {
			c.failed.Store(true)
		}
	}
	return event
}

// CommitOffsets commits and waits for the answer, without a timeout.
func (c *Consumer) CommitOffsets(offsets []kafka.TopicPartition) ([]kafka.TopicPartition, error) {
	committed, err := c.Consumer.CommitOffsets(offsets)
	if IsFatal(err) {
		c.failed.Store(true)
	}
	return committed, err
}

// Commit is CommitOffsets that returns the first partition's error too.
func (c *Consumer) Commit(commits map[TP]Commit) error {
	committed, err := c.CommitOffsets(commitList(commits))
	_, err = groupResult([]kafka.ConsumerGroupTopicPartitions{{Partitions: committed}}, err)
	return err
}

// IsFatal reports whether a commit's error means that the consumer has stopped working for good.
func IsFatal(err error) bool {
	return Code(err) == kafka.ErrFencedInstanceID || Code(err) == kafka.ErrFatal
}

// Stale is closed when certificates have changed. librdkafka loads them once, so the consumer's
// owner should drain it and make another.
func (c *Consumer) Stale() <-chan struct{} { return c.stale }

// Subscribe joins the group for one topic.
func (c *Consumer) Subscribe(topic string, rebalance kafka.RebalanceCb) error {
	return c.SubscribeTopics([]string{topic}, rebalance)
}

// SubscribeTopics joins the group.
func (c *Consumer) SubscribeTopics(topics []string, rebalance kafka.RebalanceCb) error {
	c.subscribed.Store(true)
	return c.Consumer.SubscribeTopics(topics, rebalance)
}

// Close leaves the group and releases the consumer. It returns within a few seconds whatever state the cluster is in, and
// what is left to do by then goes on in the background. No other call may be in progress or follow.
func (c *Consumer) Close() error {
	var err error
	inTime := within(closeTimeout, func() {
		safe := c.leave()
		c.forget()
		if safe {
			err = c.Consumer.Close()
		}
	})
	switch {
	case !inTime:
		return errors.New("the Kafka consumer did not close in time, for its group's coordinator does not answer")
	case c.failed.Load():
		// Closing repeats the fatal error, which the owner has had already.
		return nil
	}
	return err
}
