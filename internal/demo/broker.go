package demo

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// broker is the embedded cluster, with a client of its own. What it reports does not pass through the sidecar.
type broker struct {
	address string
	cluster *kfake.Cluster
	client  *kgo.Client
	// produced counts the records that the cluster has confirmed.
	produced int
}

func startBroker() (*broker, error) {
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
	if b.client, err = kgo.NewClient(kgo.SeedBrokers(b.address), kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0)); err != nil {
		cluster.Close()
		return nil, fmt.Errorf("connecting to the embedded broker: %w", err)
	}
	return b, nil
}

func (b *broker) close() {
	b.client.Close()
	b.cluster.Close()
}

// produce writes the next n sample records.
func (b *broker) produce(ctx context.Context, n int) error {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = sample(b.produced + i)
	}
	if err := b.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("producing sample orders: %w", err)
	}
	b.produced += n
	return nil
}

func (b *broker) trim() { b.cluster.ApplyRetention() }

// ledger is what Kafka holds at the end. It includes what the user has produced.
type ledger struct{ records, deadLetters, lag int64 }

func (b *broker) ledger(ctx context.Context, deadLetterTopic string) (l ledger, err error) {
	admin := kadm.NewClient(b.client)
	ends, err := admin.ListEndOffsets(ctx)
	if err != nil {
		return l, fmt.Errorf("reading the topics' ends: %w", err)
	}
	for _, end := range ends[deadLetterTopic] {
		l.deadLetters += end.Offset
	}
	for _, end := range ends[topic] {
		l.records += end.Offset
	}
	l.lag = l.records
	// The group does not exist if the app never came up.
	groups, err := admin.ListGroups(ctx)
	if _, exists := groups[group]; exists {
		var commits kadm.OffsetResponses
		commits, err = admin.FetchOffsets(ctx, group)
		for _, commit := range commits[topic] {
			l.lag -= max(commit.At, 0)
		}
	}
	if err != nil {
		return l, fmt.Errorf("reading the group's offsets: %w", err)
	}
	return l, nil
}
