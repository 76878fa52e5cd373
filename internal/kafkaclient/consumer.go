package kafkaclient

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Consumer is a consumer whose credentials are kept fresh and whose Close is safe.
type Consumer struct {
	*kafka.Consumer
	stale  <-chan struct{}
	forget func()
	failed atomic.Bool
}

// Consumer makes a consumer. The user's properties override defaults, except for group.id,
// auto.offset.reset and enable.partition.eof. It never commits by itself and reads committed only.
func (c *Cluster) Consumer(defaults kafka.ConfigMap) (*Consumer, error) {
	properties := consumerProperties(defaults, c.properties)
	stale := c.connect(properties)
	client, err := kafka.NewConsumer(&properties)
	if err != nil {
		return nil, fmt.Errorf("creating a Kafka consumer: %w", err)
	}
	return &Consumer{Consumer: client, stale: stale, forget: c.keyring.enrol(client)}, nil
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

// Stale is closed when certificates have changed. librdkafka loads them once, so the consumer's
// owner should drain it and make another.
func (c *Consumer) Stale() <-chan struct{} { return c.stale }

// Close releases the consumer, and returns within a few seconds whatever state the cluster is in.
// No other call may be in progress, and none may follow.
func (c *Consumer) Close() error {
	c.forget()
	if c.failed.Load() {
		// The library's Close never returns after a fatal error. The client has stopped working, and is leaked.
		return nil
	}
	closed := make(chan error, 1)
	if !within(closeTimeout, func() { closed <- c.Consumer.Close() }) {
		return errors.New("the Kafka consumer did not close in time; its group will notice at the session timeout")
	}
	return <-closed
}
