package dlq_test

import (
	"context"
	"crypto/rand"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dlq"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

var rejection = record.Diversion{Cause: record.Rejected, Reason: "no"}

// newWriter returns a writer to a topic that Ensure made for a source with default settings.
func newWriter(t *testing.T, k *testkafka.Cluster) (w *dlq.Writer, topic string, log *clienttest.Log) {
	t.Helper()
	cluster, log := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	p := producer.New(cluster, cluster.Log())
	t.Cleanup(p.Close)
	topic = k.Name("dead")
	if err := dlq.Ensure(t.Context(), cluster, topic, []string{k.Topic(12)}); err != nil {
		t.Fatal(err)
	}
	return dlq.NewWriter(p, &config.Subscription{Group: "g", DeadLetter: config.DeadLetter{Topic: topic}}, cluster.Log()), topic, log
}

func divert(t *testing.T, w *dlq.Writer, r *record.Record, d record.Diversion, trace *dispatcher.Trace) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkafka.Patience)
	defer cancel()
	if _, err := w.Divert(ctx, r, d, trace); err != nil {
		t.Fatal(err)
	}
}

func TestTheLargestRecordsFitWithTheirReason(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	w, topic, _ := newWriter(t, k)
	noise := make([]byte, 1<<20-100)
	rand.Read(noise)
	// With a wider window than our codec has, this is one copy of the noise, and so fits the source.
	repeated := []byte(strings.Repeat(string(noise[:900<<10]), 6))
	for _, value := range [][]byte{noise, repeated} {
		divert(t, w, &record.Record{Value: value}, record.Diversion{Cause: record.Rejected, Reason: strings.Repeat("e", 100_000)}, nil)
	}
	letters := k.Consume(topic)
	if len(letters) != 2 || len(testkafka.Header(letters[0], dlq.HeaderReason)) != 1024 {
		t.Errorf("got %d letters, want 2 with reasons of 1 KiB", len(letters))
	}
}

func TestALetterAndAForwardAreStampedNow(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	w, topic, _ := newWriter(t, k)
	other, start := k.Topic(1, "retention.ms=-1"), time.Now().Truncate(time.Millisecond)
	old := start.AddDate(0, 0, -30)
	r := &record.Record{Topic: "orders", Partition: 7, TimestampMs: old.UnixMilli(), Key: []byte{},
		Headers: []record.Header{{Key: "traceparent", Value: []byte("theirs")}}, Plan: &record.Plan{Value: []byte(`"decoded"`)}}
	divert(t, w, r, rejection, nil)
	divert(t, w, r, record.Diversion{Cause: record.Forwarded, Topic: other}, &dispatcher.Trace{Parent: "ours"})

	letter, forward := k.Consume(topic)[0], k.Consume(other)[0]
	if letter.Timestamp.Before(start) || testkafka.Header(letter, dlq.HeaderPartition) != "7" || letter.Value != nil || letter.Key == nil {
		t.Errorf("the letter is %+v", letter)
	}
	if forward.Timestamp.Before(start) || forward.Value != nil || !reflect.DeepEqual(forward.Headers, []kgo.RecordHeader{kgo.RecordHeader(r.Headers[0])}) {
		t.Errorf("the forwarded record is %+v", forward)
	}
}

func TestALetterTakesANewTraceOnlyIfGivenOne(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	w, topic, _ := newWriter(t, k)
	r := &record.Record{Key: []byte("k"), Headers: []record.Header{{Key: "traceparent", Value: []byte("theirs")}, {Key: "tracestate", Value: []byte("a=1")}}}
	divert(t, w, r, rejection, &dispatcher.Trace{Parent: "ours"})
	divert(t, w, r, rejection, nil)
	var got []string
	for _, letter := range k.Consume(topic) {
		for _, h := range letter.Headers {
			if strings.HasPrefix(h.Key, "trace") {
				got = append(got, string(h.Value))
			}
		}
	}
	if want := []string{"ours", "theirs", "a=1"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got the trace headers %q, want %q", got, want)
	}
}

func TestRefusedLettersWaitUntilTheBrokerTakesThem(t *testing.T) {
	t.Parallel()
	const letters = 50
	k := testkafka.StartFake(t)
	w, topic, log := newWriter(t, k)
	refusals := k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	start := time.Now()
	done := make(chan error, letters)
	for range letters {
		go func() {
			_, err := w.Divert(t.Context(), &record.Record{Topic: "orders"}, rejection, nil)
			done <- err
		}()
	}
	log.Await("an ACL is missing")
	if err := refusals.Wait(t.Context(), 4); err != nil || len(done) > 0 {
		t.Fatalf("%v; %d writes ended during the refusals", err, len(done))
	}

	abandoned, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := w.Divert(abandoned, &record.Record{}, record.Diversion{Cause: record.Forwarded, Topic: "absent"}, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a write whose context ended gave %v", err)
	}

	refusals.Remove()
	for range letters {
		if err := <-done; err != nil {
			t.Fatal(err)
		}
	}
	if got := len(k.Consume(topic)); got != letters {
		t.Errorf("%d letters were written, want %d", got, letters)
	}
	if alarms := log.Count("an ACL is missing"); alarms > 1+int(time.Since(start)/(30*time.Second)) || log.Count("have been written") == 0 {
		t.Errorf("%d alarms; want one each half minute, and word of the recovery", alarms)
	}
}
