package demo

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
)

// broker is the embedded cluster, with a producer of its own. What it reports does not pass through the sidecar.
// It uses none of kfake's sister clients, which would add megabytes to every sidecar's resident memory.
type broker struct {
	address  string
	cluster  *kfake.Cluster
	clients  *kafkaclient.Cluster
	producer *producer.Producer
	// produced counts the records that the cluster has confirmed.
	produced int
}

func startBroker(log *slog.Logger) (*broker, error) {
	cluster, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.SeedTopics(partitions, topic),
		// The log is in memory, and a demo may be left running.
		kfake.BrokerConfigs(map[string]string{"log.retention.bytes": "16777216"}),
	)
	if err != nil {
		return nil, fmt.Errorf("starting the embedded broker: %w", err)
	}
	b := &broker{address: cluster.ListenAddrs()[0], cluster: cluster}
	if b.clients, err = kafkaclient.New(config.Kafka{Brokers: []string{b.address}}, log); err != nil {
		cluster.Close()
		return nil, fmt.Errorf("connecting to the embedded broker: %w", err)
	}
	b.producer = producer.New(b.clients, log)
	return b, nil
}

func (b *broker) close() {
	b.producer.Close()
	b.clients.Close()
	b.cluster.Close()
}

// produce writes the next n sample records.
func (b *broker) produce(ctx context.Context, n int) error {
	records := make([]producer.Record, n)
	for i := range records {
		records[i] = sample(b.produced + i)
	}
	results, err := b.producer.Send(ctx, records)
	if first, failed := producer.Failures(results); failed > 0 {
		err = results[first].Err
	}
	if err != nil {
		return fmt.Errorf("producing sample orders: %w", err)
	}
	b.produced += n
	return nil
}

func (b *broker) trim() { b.cluster.ApplyRetention() }

// ledger is what Kafka holds at the end. It includes what the user has produced.
type ledger struct{ records, deadLetters, lag int64 }

func (b *broker) ledger(deadLetterTopic string) ledger {
	l := ledger{records: b.written(topic), deadLetters: b.written(deadLetterTopic)}
	l.lag = l.records
	// The group does not exist if the app never came up.
	if info := b.cluster.GroupInfo(group); info != nil {
		for _, commit := range info.Commits[topic] {
			l.lag -= max(commit.Offset, 0)
		}
	}
	return l
}

// written counts the records that a topic has ever had.
func (b *broker) written(topic string) (n int64) {
	for _, p := range b.cluster.PartitionInfos(topic) {
		n += p.HighWatermark
	}
	return n
}
