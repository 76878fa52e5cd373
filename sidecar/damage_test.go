package sidecar

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record/httpwire"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// The client reports a batch that it cannot read and goes on behind it, which looks like a gap in the log.
func TestABatchThatArrivesDamagedIsFetchedAgain(t *testing.T) {
	const magicAt, checksumAt = 16, 17
	for name, at := range map[string]int{"format": magicAt, "checksum": checksumAt} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testkafka.StartFake(t)
			topic := cluster.Topic(1)
			for range 3 {
				cluster.Produce(topic, &kgo.Record{Key: []byte("key"), Value: []byte("value")})
			}
			damageSecondBatch(t, cluster, topic, at)

			var mu sync.Mutex
			var got []string
			app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				got = append(got, r.Header.Get(httpwire.Offset))
			}))
			t.Cleanup(app.Close)
			runSidecar(t, fmt.Sprintf(`{kafka: {brokers: [%q]},
  subscriptions: [{topics: [%q], group: readers, target: {url: %q}}]}`, cluster.Brokers[0], topic, app.URL))

			cluster.AwaitNoLag("readers", topic)
			mu.Lock()
			defer mu.Unlock()
			if !slices.Equal(got, []string{"0", "1", "2"}) {
				t.Errorf("the app got offsets %v", got)
			}
		})
	}
}

// damageSecondBatch answers one fetch with the first of three batches, and the next with the rest and a wrong byte.
func damageSecondBatch(t *testing.T, cluster *testkafka.Cluster, topic string, at int) {
	t.Helper()
	topics, err := cluster.Admin.ListTopics(t.Context(), topic)
	if err != nil {
		t.Fatal(err)
	}
	whole, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	partition.PartitionMaxBytes = 1 << 20
	whole.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: topics[topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	answer, err := whole.RequestWith(t.Context(), cluster.Client.SeedBrokers()[0])
	if err != nil {
		t.Fatal(err)
	}
	batches := answer.Topics[0].Partitions[0].RecordBatches
	second := len(batches) / 3
	batches[second+at] ^= 0x40
	parts := [][]byte{batches[:second], batches[second:]}
	cluster.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.Fake.KeepControl()
		if len(parts) == 0 {
			return nil, nil, false
		}
		partition := answer.Topics[0].Partitions[0]
		partition.RecordBatches, parts = parts[0], parts[1:]
		return &kmsg.FetchResponse{Version: request.GetVersion(), Topics: []kmsg.FetchResponseTopic{{
			Topic: topic, TopicID: topics[topic].ID, Partitions: []kmsg.FetchResponseTopicPartition{partition},
		}}}, nil, true
	})
}

// runSidecar runs one with this configuration until the test ends.
func runSidecar(t *testing.T, yaml string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pushka.yaml")
	if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Source{File: path}.Load()
	if err != nil {
		t.Fatal(err)
	}
	s, err := New(cfg, Options{Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- s.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
}
