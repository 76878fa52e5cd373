package kafkaclient_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/testkafka"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

type offsets = map[kafkaclient.TP]int64

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unusedAddress returns a loopback address that refuses connections. The test holds its port, as one
// end of a connection, so that nobody else can listen there.
func unusedAddress(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	c, err := net.Dial("tcp", l.Addr().String())
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c.LocalAddr().String()
}

func TestResolveFindsMatchesAndNamesAMistypedTopic(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	prefix := k.Name("t")
	for _, name := range []string{"-a", "-b", "-a.dlq"} {
		k.CreateTopic(prefix+name, 3)
	}
	c, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	topics, err := c.Resolve(t.Context(), &config.Subscription{Topics: []string{prefix + "-typo", prefix + "-b", "^" + prefix + ".*"}})
	must(t, err)
	if len(topics) != 3 || topics[0].Name != prefix+"-a" || topics[1].Name != prefix+"-b" {
		t.Fatalf("got %+v, want a, b and the typo", topics)
	}
	if a := topics[0]; len(a.List()) != 3 || a.ID == "" || a.ID == topics[1].ID || a.Err != nil {
		t.Errorf("got %+v, want 3 partitions and an id of its own", a)
	}
	clienttest.Says(t, topics[2].Err, prefix+"-typo", "does not exist")
	if k.HasTopic(prefix + "-typo") {
		t.Error("asking about a topic created it")
	}
}

func TestOffsetsAreFoundByPositionAndByTime(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	topic, now := k.Topic(2), time.Now()
	for _, age := range []time.Duration{3 * time.Hour, 2 * time.Hour, time.Hour} {
		k.Produce(topic, &kgo.Record{Timestamp: now.Add(-age)})
	}
	k.Produce(topic, &kgo.Record{Partition: 1, Timestamp: now.Add(-5 * time.Hour)})
	c, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	both := kafkaclient.Topic{Name: topic, Partitions: 2}.List()
	require := func(first, second int64) func(offsets, error) {
		return func(got offsets, err error) {
			t.Helper()
			if want := (offsets{both[0]: first, both[1]: second}); err != nil || !maps.Equal(got, want) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
		}
	}
	require(0, 0)(c.Earliest(t.Context(), both))
	require(3, 1)(c.Latest(t.Context(), both))
	require(1, 1)(c.At(t.Context(), both, now.Add(-150*time.Minute)))
	require(0, 0)(c.At(t.Context(), both, time.UnixMilli(-1)))

	for _, absent := range []kafkaclient.TP{{Topic: topic, Partition: 2}, {Topic: k.Name("absent")}} {
		_, err := c.Latest(t.Context(), append(slices.Clone(both), absent))
		clienttest.Says(t, err, "does not exist")
	}
}

func TestCommitsAreReadBackWithTheirMetadata(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	partitions, group := kafkaclient.Topic{Name: k.Topic(3), Partitions: 3}.List(), k.Name("g")
	c, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	for _, want := range []map[kafkaclient.TP]kafkaclient.Commit{
		{},
		{partitions[0]: {Offset: 0, Epoch: -1}, partitions[2]: {Offset: 7, Epoch: 0, Metadata: "note"}},
	} {
		must(t, c.Commit(t.Context(), group, want))
		for _, which := range [][]kafkaclient.TP{nil, partitions} {
			if got, err := c.Committed(t.Context(), group, which); err != nil || !maps.Equal(got, want) {
				t.Errorf("for %v got %v, %v; want %v", which, got, err, want)
			}
		}
	}
}

func TestAdminCallsRideOutAMovingCluster(t *testing.T) {
	t.Parallel()
	k := testkafka.StartFake(t)
	partitions := kafkaclient.Topic{Name: k.Topic(1), Partitions: 1}.List()
	c, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.NotLeaderForPartition, Count: 4})
	k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.CoordinatorLoadInProgress, Count: 4})
	_, err := c.Latest(t.Context(), partitions)
	must(t, err)
	must(t, c.Commit(t.Context(), "g", map[kafkaclient.TP]kafkaclient.Commit{partitions[0]: {Offset: 1}}))
}

func TestGroupCallsFollowACoordinatorThatMoves(t *testing.T) {
	t.Parallel()
	k := testkafka.StartFake(t, kfake.NumBrokers(3))
	partition := kafkaclient.TP{Topic: k.Topic(1)}
	c, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	move := func() {
		for before := k.Fake.CoordinatorFor("g"); k.Fake.CoordinatorFor("g") == before; {
			k.Fake.RehashCoordinators()
		}
	}
	for offset := range int64(3) {
		must(t, c.Commit(t.Context(), "g", map[kafkaclient.TP]kafkaclient.Commit{partition: {Offset: offset}}))
		move()
		if got, err := c.Committed(t.Context(), "g", nil); err != nil || got[partition].Offset != offset {
			t.Fatalf("got %v, %v; want offset %d", got, err, offset)
		}
		move()
	}
}

func TestGroupCallsThatWereGivenUpDoNoHarmLater(t *testing.T) {
	t.Parallel()
	b := testsecure.StartBroker(t, testsecure.Options{})
	commits := map[kafkaclient.TP]kafkaclient.Commit{{Topic: b.Topic(1)}: {Offset: 1}}
	cfg := config.Kafka{Brokers: b.Brokers, Properties: map[string]string{"socket.timeout.ms": "1000"}}
	survivor, _ := clienttest.Open(t, cfg)
	closed, _ := clienttest.Open(t, cfg)
	away := b.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.CoordinatorNotAvailable, Count: -1})

	// This outlasts one attempt, and the timeout that the user asked librdkafka for.
	ctx, cancel := context.WithTimeout(t.Context(), 6*time.Second)
	defer cancel()
	var calls sync.WaitGroup
	for _, c := range []*kafkaclient.Cluster{survivor, closed} {
		calls.Go(func() { _, _ = c.Committed(ctx, "g", nil) })
		calls.Go(func() { _ = c.Commit(ctx, "g", commits) })
		calls.Go(func() {
			_, _ = kafkaclient.Call(ctx, c, func(ctx context.Context, admin *kafka.AdminClient) (kafka.DescribeConsumerGroupsResult, error) {
				return admin.DescribeConsumerGroups(ctx, []string{"g"})
			})
		})
	}
	calls.Wait()
	closed.Close()
	away.Remove()
	b.Disconnect() // librdkafka takes up its queued calls when a connection changes
	must(t, survivor.Commit(t.Context(), "g", commits))
	if got, err := survivor.Committed(t.Context(), "g", nil); err != nil || !maps.Equal(got, commits) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAdminCallsRideOutABrokerRestart(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	first, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.DataDir(data), kfake.SeedTopics(1, "t"))
	must(t, err)
	c, log := clienttest.Open(t, config.Kafka{Brokers: first.ListenAddrs()})
	partition := kafkaclient.TP{Topic: "t"}
	must(t, c.Commit(t.Context(), "g", map[kafkaclient.TP]kafkaclient.Commit{partition: {Offset: 5}}))
	_, port, _ := net.SplitHostPort(first.ListenAddrs()[0])
	first.Close()

	answer := make(chan error, 1)
	go func() {
		commits, err := c.Committed(t.Context(), "g", nil)
		if err == nil && commits[partition].Offset != 5 {
			err = errors.New("the commit is gone")
		}
		answer <- err
	}()
	log.Await("level=WARN")
	number, _ := strconv.Atoi(port)
	testkafka.Eventually(t, func() error {
		second, err := kfake.NewCluster(kfake.Ports(number), kfake.DataDir(data))
		if err == nil {
			t.Cleanup(second.Close)
		}
		return err
	})
	must(t, <-answer)
}

func TestAFrozenBrokerHoldsUpNeitherCallsNorClose(t *testing.T) {
	t.Parallel()
	k := testkafka.StartFake(t)
	topic := k.Topic(1)
	partitions := kafkaclient.Topic{Name: topic, Partitions: 1}.List()
	c, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	member := join(t, c, topic)
	k.Fake.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake.KeepControl()
		return nil, nil, true
	})
	for name, call := range map[string]func(context.Context) error{
		"Resolve": func(ctx context.Context) error {
			_, err := c.Resolve(ctx, &config.Subscription{Topics: []string{"^a"}})
			return err
		},
		"Topics":    func(ctx context.Context) error { _, err := c.Topics(ctx, []string{topic}); return err },
		"Latest":    func(ctx context.Context) error { _, err := c.Latest(ctx, partitions); return err },
		"Committed": func(ctx context.Context) error { _, err := c.Committed(ctx, "g", nil); return err },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s gave %v, want the context's error", name, err)
		}
		cancel()
	}
	clienttest.Says(t, member.Close(), "did not close in time")
	c.Close()
	if _, err := c.Topics(t.Context(), []string{topic}); !errors.Is(err, kafkaclient.ErrClosed) {
		t.Errorf("after Close got %v, want ErrClosed", err)
	}
}

func TestUnreachableBrokersAreNamedOnce(t *testing.T) {
	t.Parallel()
	brokers := []string{unusedAddress(t), unusedAddress(t)}
	c, log := clienttest.Open(t, config.Kafka{Brokers: brokers})
	consumer, err := c.Consumer(kafka.ConfigMap{"group.id": "g"})
	must(t, err)
	defer consumer.Close()
	_, err = c.Topics(t.Context(), []string{"t"})
	clienttest.Says(t, err, "cannot reach Kafka", "kafka.brokers", "Connection refused")
	if log.Count("\n") != 1 || log.Count(brokers[0]+","+brokers[1]) != 1 {
		t.Error("want one line in the log, with the addresses")
	}
}

func TestClosingEndsEveryGoroutine(t *testing.T) {
	k := testkafka.Start(t)
	topic := k.Topic(1)
	c, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	must(t, ping(t, c))
	_, err := c.Committed(t.Context(), topic, nil)
	must(t, err)
	_ = join(t, c, topic).Close() // on a slow machine it finishes in the background
	c.Close()
	testkafka.Eventually(t, func() error {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		if text := stacks.String(); strings.Contains(text, "internal/kafka/kafkaclient.(") || strings.Contains(text, "confluent-kafka-go") {
			return errors.New(text)
		}
		return nil
	})
}
