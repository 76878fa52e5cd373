package producer_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestACallIsRefusedOnlyForItsOwnRecords(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	topic := k.Topic(1, "max.message.bytes=1000")
	// Records go in pairs, so the good call's first shares a batch with the bad record and its second overtakes it.
	p, _ := open(t, config.Kafka{Brokers: k.Brokers, Properties: map[string]string{
		"linger.ms": "500", "batch.num.messages": "2", "compression.type": "none",
	}})
	bad := []producer.Record{{Topic: topic, Value: bytes.Repeat([]byte("x"), 2000)}}
	if _, err := p.Start(bad); err != nil {
		t.Fatal(err)
	}
	key := []byte("k")
	results, err := p.SendOnMerit(t.Context(), []producer.Record{
		{Topic: topic, Key: key, Value: []byte("1")}, {Topic: topic, Key: key, Value: []byte("2")}, {Topic: topic, Value: []byte("other")},
	})
	if _, failed := producer.Failures(results); err != nil || failed > 0 {
		t.Fatalf("the good call got %v, %v", results, err)
	}
	if results[0].Offset > results[1].Offset {
		t.Errorf("the key ends out of order: %v", results)
	}

	results, err = p.SendOnMerit(t.Context(), bad)
	if _, failed := producer.Failures(results); err != nil || failed != 1 {
		t.Errorf("the bad call got %v, %v", results, err)
	}
	var values []string
	for _, record := range k.Consume(topic) {
		values = append(values, string(record.Value))
	}
	if slices.Sort(values); !slices.Equal(slices.Compact(slices.Clone(values)), []string{"1", "2", "other"}) || len(values) > 4 {
		t.Errorf("the topic has %q, want each good record, and only the overtaker twice", values)
	}
}
