package publish_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kfake"
	"google.golang.org/grpc/codes"

	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// BenchmarkBatches compares publishing with a bare producer that gives the same guarantees. The broker
// and the callers share the process, so their work counts against every figure.
func BenchmarkBatches(b *testing.B) {
	const batch = 1000
	type record struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	}
	var records []record
	var messages []*pushkav1.PublishRecord
	for i := range batch {
		r := record{Key: fmt.Appendf(nil, "key-%d", i)}
		for len(r.Value) < 256 {
			r.Value = fmt.Appendf(r.Value, `"field":%08d`, rand.N(100_000_000))
		}
		records = append(records, r)
		messages = append(messages, &pushkav1.PublishRecord{Key: r.Key, Content: &pushkav1.PublishRecord_Value{Value: r.Value}})
	}
	run := func(name string, send func(*testing.B, *rig)) {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, testkafka.StartFake(b, kfake.BlackholeProduce()))
			r.call(codes.OK, "", r.topic, value("connect"))
			b.SetParallelism(4)
			b.ResetTimer()
			send(b, r)
			b.ReportMetric(float64(b.N*batch)/b.Elapsed().Seconds(), "records/s")
		})
	}

	run("bare", func(b *testing.B, r *rig) {
		p, err := kafka.NewProducer(&kafka.ConfigMap{
			"bootstrap.servers": r.kafka.Brokers[0], "enable.idempotence": true, "compression.type": "lz4", "partitioner": "murmur2_random",
			"go.delivery.report.fields": "none", "go.events.channel.size": 1 << 16, "log_level": 4,
		})
		r.must(err)
		defer p.Close()
		to := kafka.TopicPartition{Topic: &r.topic, Partition: kafka.PartitionAny}
		r.must(p.Produce(&kafka.Message{TopicPartition: to}, nil))
		<-p.Events()
		b.ResetTimer()
		const window = 32 * batch
		for i := range b.N*batch + window {
			if i < b.N*batch {
				if err := p.Produce(&kafka.Message{TopicPartition: to, Key: records[i%batch].Key, Value: records[i%batch].Value}, nil); err != nil {
					b.Fatal(err)
				}
			}
			if i >= window {
				<-p.Events()
			}
		}
		b.StopTimer()
	})
	run("http", func(b *testing.B, r *rig) {
		body, err := json.Marshal(map[string]any{"records": records})
		r.must(err)
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				response, err := client.Post(r.url+r.topic+"/batch", "application/json", bytes.NewReader(body))
				if err != nil || response.StatusCode != http.StatusOK {
					b.Error(response, err)
					return
				}
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}
		})
	})
	run("grpc", func(b *testing.B, r *rig) {
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				r.call(codes.OK, "", r.topic, messages...)
			}
		})
	})
}
