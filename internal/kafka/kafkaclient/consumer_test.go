package kafkaclient_test

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// join returns a consumer that owns the topic, in a group of the same name.
func join(t *testing.T, c *kafkaclient.Cluster, topic string) *kafkaclient.Consumer {
	t.Helper()
	consumer, err := c.Consumer(kafka.ConfigMap{"group.id": topic, "heartbeat.interval.ms": 100, "auto.offset.reset": "earliest"})
	must(t, err)
	must(t, consumer.Subscribe(topic, nil))
	testkafka.Eventually(t, func() error {
		consumer.Poll(0)
		if owned, _ := consumer.Assignment(); len(owned) == 0 {
			return errors.New("the consumer has no partitions")
		}
		return nil
	})
	return consumer
}

func awaitMembers(t *testing.T, k *testkafka.Cluster, group string, want int) {
	t.Helper()
	testkafka.Eventually(t, func() error {
		groups, err := k.Admin.DescribeGroups(t.Context(), group)
		if got := len(groups[group].Members); err == nil && got != want {
			err = fmt.Errorf("the group has %d members, want %d", got, want)
		}
		return err
	})
}

func TestPropertiesOfOneKindOfClientDoNotWarnOnTheOther(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	topic := k.Topic(1)
	c, log := clienttest.Open(t, config.Kafka{Brokers: k.Brokers, Properties: map[string]string{
		"session.timeout.ms": "200000", "fetch.min.bytes": "1", "linger.ms": "3", "compression.codec": "zstd", "request.timeout.ms": "9000",
	}})
	_, err := c.Topics(t.Context(), []string{topic})
	must(t, err)
	_ = join(t, c, topic).Close() // on a slow machine it finishes in the background
	awaitMembers(t, k, topic, 0)
	if log.String() != "" {
		t.Error("something was logged")
	}
}

// loseCoordinator leaves a member without its group's coordinator, until restore is called.
func loseCoordinator(t *testing.T, k *testkafka.Cluster, member *kafkaclient.Consumer) (restore func()) {
	t.Helper()
	lookups := k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.CoordinatorNotAvailable, Count: -1})
	beats := k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, TopLevel: true, Err: kerr.NotCoordinator, Count: -1})
	testkafka.Eventually(t, func() error {
		if _, err := member.Committed([]kafka.TopicPartition{}, 100); err == nil {
			return errors.New("the member still has its coordinator")
		}
		return lookups.Wait(t.Context(), 3)
	})
	return func() {
		lookups.Remove()
		beats.Remove()
	}
}

func TestAMemberClosedWithoutACoordinatorLeavesOnceThereIsOne(t *testing.T) {
	t.Parallel()
	k := testkafka.StartFake(t)
	topic := k.Topic(1)
	c, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers, Properties: map[string]string{"session.timeout.ms": "200000"}})
	member := join(t, c, topic)
	restore := loseCoordinator(t, k, member)
	clienttest.Says(t, member.Close(), "coordinator")
	restore()
	awaitMembers(t, k, topic, 0)
}

func TestAMemberThatNeverFindsItsCoordinatorIsReleasedWithTheCluster(t *testing.T) {
	t.Parallel()
	k := testkafka.StartFake(t)
	c, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	member := join(t, c, k.Topic(1))
	loseCoordinator(t, k, member)
	clienttest.Says(t, member.Close(), "coordinator")
	c.Close()
	testkafka.Eventually(t, func() error {
		if !member.IsClosed() {
			return errors.New("the client is still open")
		}
		return nil
	})
}

func TestCloseReturnsAfterAFatalError(t *testing.T) {
	t.Parallel()
	k := testkafka.StartFake(t)
	c, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers, Properties: map[string]string{"group.instance.id": "pod"}})
	member := join(t, c, k.Topic(1))
	k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, TopLevel: true, Err: kerr.FencedInstanceID})
	var fatal kafka.Error
	testkafka.Eventually(t, func() error {
		if fatal, _ = member.Poll(10).(kafka.Error); !fatal.IsFatal() {
			return errors.New("no fatal error")
		}
		return nil
	})
	clienttest.Says(t, c.Explain(fatal), "give each pod its own")
	must(t, member.Close())
	if !member.IsClosed() {
		t.Error("the client was not released")
	}
}

func TestFillSharesTheMessage(t *testing.T) {
	m := &kafka.Message{
		TopicPartition: kafka.TopicPartition{Topic: new("t"), Partition: 2, Offset: 3}, Timestamp: time.UnixMilli(4),
		Key: []byte{}, Headers: []kafka.Header{{Key: "a"}, {Key: "b", Value: []byte{}}},
	}
	r := new(record.Record)
	if n := testing.AllocsPerRun(100, func() { kafkaclient.Fill(r, m) }); n >= 1 {
		t.Errorf("%v allocations, want none", n)
	}
	want := &record.Record{
		Topic: "t", Partition: 2, Offset: 3, TimestampMs: 4, Key: []byte{}, Headers: []record.Header{{Key: "a"}, {Key: "b", Value: []byte{}}},
	}
	if !reflect.DeepEqual(r, want) {
		t.Errorf("got %+v, want %+v", r, want)
	}
}
