package kafkaclient

import (
	"fmt"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/fetch"
)

// Fetcher is a client outside any group, whose credentials are kept fresh.
type Fetcher struct {
	*fetch.Client
	stale  <-chan struct{}
	forget func()
}

// Fetcher makes a fetcher. The user's properties override defaults. It reads committed records only, tells
// of each partition's end, and stops at an offset that the log does not have.
func (c *Cluster) Fetcher(defaults kafka.ConfigMap) (*Fetcher, error) {
	required := kafka.ConfigMap{"auto.offset.reset": "error", "enable.partition.eof": true}
	ofGroups := append([]string{"group.id", "group.instance.id", "group.protocol", "group.remote.assignor", "max.poll.interval.ms"}, config.ClassicOnly...)
	properties := consumerProperties(merge(nil, defaults, required), merge(ofGroups, c.properties))
	stale := c.connect(properties)
	texts := map[string]string{}
	for name := range properties {
		// The others are the Go binding's.
		if !strings.HasPrefix(name, "go.") {
			texts[name] = text(properties, name)
		}
	}
	client, err := fetch.New(texts, c.journal.record)
	if err != nil {
		return nil, fmt.Errorf("creating a Kafka client: %w", err)
	}
	return &Fetcher{Client: client, stale: stale, forget: c.keyring.enrol(client)}, nil
}

// Stale reports whether certificates have changed. librdkafka loads them once, so the owner should make another fetcher.
func (f *Fetcher) Stale() bool {
	select {
	case <-f.stale:
		return true
	default:
		return false
	}
}

// Close releases the fetcher. What is left to do after a few seconds goes on in the background.
func (f *Fetcher) Close() {
	f.forget()
	within(closeTimeout, f.Client.Close)
}
