package kafkaclient

import (
	"fmt"
	"sync"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Producers returns a source of producer clients, which replaces one after a fatal error. Delivery
// reports go to report, which must not block. The user's properties override defaults, except for
// enable.idempotence and partitioner.
func (c *Cluster) Producers(defaults kafka.ConfigMap, report func(*kafka.Message)) *Renewing[*kafka.Producer] {
	return newRenewing(func(spend func()) (*kafka.Producer, upkeep, error) {
		return c.openProducer(producerProperties(defaults, c.properties), report, spend)
	})
}

func (c *Cluster) openProducer(properties kafka.ConfigMap, report func(*kafka.Message), spend func()) (*kafka.Producer, upkeep, error) {
	stale := c.connect(properties)
	producer, err := kafka.NewProducer(&properties)
	if err != nil {
		return nil, upkeep{}, fmt.Errorf("creating a Kafka client: %w", err)
	}
	forget := c.keyring.enrol(producer)
	return producer, upkeep{
		stale: stale,
		// Purging gives each record a failed report.
		abort: func() { _ = producer.Purge(kafka.PurgeQueue | kafka.PurgeInFlight | kafka.PurgeNonBlocking) },
		serve: func(unused <-chan struct{}) {
			var events sync.WaitGroup
			events.Go(func() { c.serveProducer(producer, report, spend) })
			<-unused
			forget()
			producer.Close()
			events.Wait()
		},
	}, nil
}

// serveProducer handles a producer's events until it is closed.
func (c *Cluster) serveProducer(producer *kafka.Producer, report func(*kafka.Message), spend func()) {
	for event := range producer.Events() {
		switch e := event.(type) {
		case *kafka.Message:
			report(e)
		case kafka.Error:
			if e.IsFatal() {
				spend()
				c.journal.warn("fatal", "replacing a Kafka producer that has failed", "error", c.Explain(e))
			}
		}
	}
}
