package producer_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/testkafka"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

var produceRequests = []kmsg.Key{kmsg.Produce}

func open(t *testing.T, cfg config.Kafka) (*producer.Producer, *clienttest.Log) {
	t.Helper()
	cluster, log := clienttest.Open(t, cfg)
	p := producer.New(cluster, cluster.Log())
	t.Cleanup(p.Close)
	return p, log
}

func write(t *testing.T, p *producer.Producer, records ...producer.Record) ([]producer.Result, error) {
	results, err := p.Send(t.Context(), records)
	if first, failed := producer.Failures(results); failed > 0 {
		err = results[first].Err
	}
	return results, err
}

func mustWrite(t *testing.T, p *producer.Producer, records ...producer.Record) []producer.Result {
	t.Helper()
	results, err := write(t, p, records...)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func TestKeysGoWhereJavaPutsThem(t *testing.T) {
	t.Parallel()
	const partitions = 7
	k := testkafka.Start(t)
	topic := k.Topic(partitions)
	p, _ := open(t, config.Kafka{Brokers: k.Brokers})
	var records []producer.Record
	for i := range 200 {
		records = append(records, producer.Record{Topic: topic, Key: fmt.Appendf(nil, "\xff%d", i*i*i)}, producer.Record{Topic: topic, Key: []byte{}})
	}
	java := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	for i, result := range mustWrite(t, p, records...) {
		if want := java.Partition(&kgo.Record{Key: records[i].Key}, partitions); int(result.Partition) != want {
			t.Fatalf("key %q went to partition %d, want %d", records[i].Key, result.Partition, want)
		}
	}
}

func TestNullAndEmptyStayApart(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	topic := k.Topic(1)
	p, _ := open(t, config.Kafka{Brokers: k.Brokers})
	forms := [][]byte{nil, {}, {0, 0xff}}
	var records []producer.Record
	for _, key := range forms {
		for _, value := range forms {
			records = append(records, producer.Record{Topic: topic, Key: key, Value: value, TimestampMs: time.Now().UnixMilli() - 5000,
				Headers: []record.Header{{Key: "a", Value: key}, {Key: "a", Value: value}, {Key: "\xff "}, {Key: ""}}})
		}
	}
	results := mustWrite(t, p, records...)
	stored := k.Consume(topic)
	for i, want := range records {
		r := stored[results[i].Offset]
		got := producer.Record{Topic: topic, Key: r.Key, Value: r.Value, TimestampMs: r.Timestamp.UnixMilli()}
		for _, h := range r.Headers {
			got.Headers = append(got.Headers, record.Header(h))
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}

func TestAWriteThatTimesOutAtTheBrokerIsStoredOnce(t *testing.T) {
	t.Parallel()
	k := testkafka.StartFake(t)
	topic := k.Topic(1)
	p, _ := open(t, config.Kafka{Brokers: k.Brokers})
	faults := k.Fake.Fault(kfake.Fault{Keys: produceRequests, Err: kerr.RequestTimedOut, Count: 2,
		When: func(r kmsg.Request) bool { return r.(*kmsg.ProduceRequest).Acks == -1 }})
	mustWrite(t, p, producer.Record{Topic: topic, Value: []byte("payment")})
	if got := len(k.Consume(topic)); got != 1 || faults.Hits() != 2 {
		t.Errorf("%d copies after %d timeouts of a write with acks=all, want 1 after 2", got, faults.Hits())
	}
}

func TestOnlyTheTopicLimitsARecord(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	topic := k.Topic(1)
	p, _ := open(t, config.Kafka{Brokers: k.Brokers, Properties: map[string]string{"message.max.bytes": "1000"}})
	mustWrite(t, p, producer.Record{Topic: topic, Value: make([]byte, 40<<20)})

	noise := make([]byte, 2<<20)
	rand.Read(noise)
	_, err := write(t, p, producer.Record{Topic: topic, Value: noise})
	clienttest.Says(t, err, "max.message.bytes")
	mustWrite(t, p, producer.Record{Topic: topic})
}

func TestAMissingTopicIsNamedAndNotCreated(t *testing.T) {
	t.Parallel()
	k := testkafka.StartFake(t, kfake.AllowAutoTopicCreation())
	p, _ := open(t, config.Kafka{Brokers: k.Brokers})
	_, err := write(t, p, producer.Record{Topic: "late"})
	clienttest.Says(t, err, "does not exist")

	k.CreateTopic("late", 1)
	testkafka.Eventually(t, func() error { _, err := write(t, p, producer.Record{Topic: "late"}); return err })
}

func TestAFullQueueRefusesAndRecovers(t *testing.T) {
	t.Parallel()
	k := testkafka.StartFake(t)
	topic := k.Topic(1)
	p, log := open(t, config.Kafka{Brokers: k.Brokers, Properties: map[string]string{"delivery.timeout.ms": "0"}})
	outage := k.Fake.Fault(kfake.Fault{Keys: produceRequests, Err: kerr.NotEnoughReplicas, Count: -1})
	var queued []*producer.Pending
	for large := []producer.Record{{Topic: topic, Value: make([]byte, 8<<20)}}; ; {
		pending, err := p.Start(large)
		if errors.Is(err, producer.ErrFull) {
			break
		}
		if queued = append(queued, pending); err != nil || len(queued) > 4 {
			t.Fatalf("%v, with %d records of 8 MiB queued", err, len(queued))
		}
	}
	log.Await("refusing writes")
	outage.Remove()
	for _, pending := range queued {
		if results, err := pending.Wait(t.Context()); err != nil || results[0].Err != nil {
			t.Fatal(results, err)
		}
	}
	if result := mustWrite(t, p, producer.Record{Topic: topic})[0]; result.Offset != int64(len(queued)) {
		t.Errorf("the next record has offset %d, want %d", result.Offset, len(queued))
	}
}

func TestAFatalErrorCostsOneWrite(t *testing.T) {
	t.Parallel()
	k := testkafka.StartFake(t)
	record := producer.Record{Topic: k.Topic(1)}
	p, log := open(t, config.Kafka{Brokers: k.Brokers})
	mustWrite(t, p, record)
	k.Fake.Fault(kfake.Fault{Keys: produceRequests, Err: kerr.OutOfOrderSequenceNumber})
	if _, err := write(t, p, record); err == nil {
		t.Fatal("a refused write was confirmed")
	}
	log.Await("replacing a Kafka producer")
	mustWrite(t, p, record)
}

func TestCloseFailsWhatIsNotConfirmed(t *testing.T) {
	t.Parallel()
	k := testkafka.StartFake(t)
	record := producer.Record{Topic: k.Topic(1)}
	p, _ := open(t, config.Kafka{Brokers: k.Brokers, Properties: map[string]string{"delivery.timeout.ms": "0"}})
	arrived := make(chan struct{})
	k.Fake.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		close(arrived)
		return nil, nil, true
	})
	pending, err := p.Start([]producer.Record{record})
	if err != nil {
		t.Fatal(err)
	}
	<-arrived
	p.Close()
	if results, err := pending.Wait(t.Context()); err != nil || results[0].Err == nil {
		t.Errorf("got %v, %v; want a failed record", results, err)
	}
	if _, err := write(t, p, record); !errors.Is(err, kafkaclient.ErrClosed) {
		t.Errorf("after Close got %v, want ErrClosed", err)
	}
}

func TestAWriteInFlightOutlivesTheRotationOfItsCertificate(t *testing.T) {
	t.Parallel()
	ca := testsecure.NewAuthority(t)
	b := testsecure.StartBroker(t, testsecure.Options{CA: ca, Mutual: true})
	record := producer.Record{Topic: b.Topic(1)}
	first, next := ca.Issue("app", time.Hour), ca.Issue("app", 10*time.Hour)
	both := testsecure.File(t, first.CertPEM+first.KeyPEM)
	p, log := open(t, config.Kafka{Brokers: b.Brokers, TLS: &config.TLS{CAFile: ca.File, CertFile: both, KeyFile: both},
		Properties: map[string]string{"delivery.timeout.ms": "0"}})

	outage := b.Fake.Fault(kfake.Fault{Keys: produceRequests, Err: kerr.NotEnoughReplicas, Count: -1})
	pending, err := p.Start([]producer.Record{record})
	if err != nil {
		t.Fatal(err)
	}
	testsecure.Rewrite(t, both, next.CertPEM+next.KeyPEM)
	log.Await("new TLS certificates")
	outage.Remove()
	if results, err := pending.Wait(t.Context()); err != nil || results[0].Err != nil {
		t.Fatal(results, err)
	}
	b.Advance(2 * time.Hour)
	b.Disconnect()
	mustWrite(t, p, record)
}
