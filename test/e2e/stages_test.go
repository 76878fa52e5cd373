package e2e

import (
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/registrytest"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// inbox is an app that keeps what it acks. It is for scenes whose records the promise checkers cannot follow.
type inbox struct {
	mu      sync.Mutex
	records []*harness.Record
}

func (in *inbox) take(r *harness.Record) harness.Answer {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.records = append(in.records, r)
	return harness.Ack
}

func (in *inbox) all() []*harness.Record {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.records
}

func (in *inbox) values() string {
	var values []string
	for _, r := range in.all() {
		values = append(values, string(r.Value))
	}
	return strings.Join(values, " ")
}

func inboxScene(t *testing.T, options harness.Options) (*harness.Scene, *inbox) {
	t.Parallel()
	options.Unchecked = true
	s, in := harness.New(t, options), new(inbox)
	s.App.Handle(in.take)
	return s, in
}

func TestRulesSkipForwardAndDeadLetterAndTheRestArriveDecoded(t *testing.T) {
	s, in := inboxScene(t, harness.Options{Mode: harness.HTTPSingle})
	aside := s.Kafka.Topic(1)
	record := func(value string, headers ...kgo.RecordHeader) *kgo.Record {
		return &kgo.Record{Key: []byte("k"), Value: []byte(value), Headers: headers, Timestamp: time.Now().Add(-time.Hour).Truncate(time.Second)}
	}
	legacy := record("<xml/>", kgo.RecordHeader{Key: "format", Value: []byte("xml")}, kgo.RecordHeader{Key: "null"})
	ids := s.Produce(record(`{"n":9007199254740993}`), record(`{"n":0}`), legacy, record(`{"n":-1}`), record(`{`),
		&kgo.Record{Key: []byte("k")}, record(`{"other":1}`), record(`{"other":2}`))
	sidecar := s.Start("decode.value: json", "tombstones: skip", `rules: [
		{when: '"format" in headers', then: forward, topic: `+aside+`},
		{when: 'value.n == 0 || value.n == 9007199254740992', then: skip},
		{when: 'value.n < 0', then: dead_letter}]`)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)

	if got, want := in.values(), `{"n":9007199254740993} {"other":1} {"other":2}`; got != want {
		t.Errorf("the app got %s, want %s", got, want)
	}
	if got := s.Kafka.Consume(aside); len(got) != 1 || string(got[0].Value) != "<xml/>" ||
		!reflect.DeepEqual(got[0].Headers, legacy.Headers) || !got[0].Timestamp.After(legacy.Timestamp) {
		t.Errorf("forwarded: %+v", got)
	}
	letters := s.DeadLetters()
	if len(letters) != 2 || testkafka.Header(letters[ids[3]], "pushka-dlq-cause") != "rule" ||
		testkafka.Header(letters[ids[4]], "pushka-dlq-cause") != "undecodable" || string(letters[ids[4]].Value) != "{" {
		t.Errorf("dead letters: %v", letters)
	}
	if warnings := sidecar.Logs("a rule failed", "no such key"); len(warnings) != 2 {
		t.Errorf("want one warning for each of two rules, got %q", warnings)
	}
}

func TestOrderingKeyMakesLanesAcrossKafkaKeys(t *testing.T) {
	s, in := inboxScene(t, harness.Options{})
	var failed atomic.Bool
	s.App.Handle(func(r *harness.Record) harness.Answer {
		// Account a's first record waits until account b's, which has the same Kafka key, has gone by.
		if r.Offset == 0 && (!failed.Swap(true) || len(in.all()) == 0) {
			return harness.Busy(0)
		}
		return in.take(r)
	})
	s.Produce(&kgo.Record{Key: []byte("1"), Value: []byte("a1")}, &kgo.Record{Key: []byte("2"), Value: []byte("a2")},
		&kgo.Record{Key: []byte("1"), Value: []byte("b1")})
	s.Start("ordering_key: value.substring(0, 1)")
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	if got := in.values(); got != "b1 a1 a2" {
		t.Errorf("the app got %s", got)
	}
}

func TestForwardingKeepsKeyOrderAndSurvivesSIGKILL(t *testing.T) {
	s, in := inboxScene(t, harness.Options{Partitions: 2})
	aside := s.Kafka.Topic(3)
	const n, keys = 6000, 20
	s.Produce(harness.Keyed(n, keys)...)
	rules := "rules: [{when: 'true', then: forward, topic: " + aside + "}]"
	member := "kafka.properties.group.instance.id: only"
	written := func() (sum int64) {
		for _, end := range s.Kafka.Ends(aside) {
			sum += end
		}
		return sum
	}
	first := s.Start(rules, member)
	s.Await("some forwarded records", func() bool { return written() > n/20 })
	first.Kill()
	t.Logf("killed after %d of %d", written(), n)
	s.Start(rules, member)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)

	// A key may go back, to repeat what the crash left uncommitted, but never past a record.
	next := map[string]int{}
	distinct := 0
	for _, r := range s.Kafka.Consume(aside) {
		index, _ := strconv.Atoi(string(r.Value))
		if turn := index / keys; turn == next[string(r.Key)] {
			next[string(r.Key)]++
			distinct++
		} else if turn > next[string(r.Key)] {
			t.Fatalf("%s has record %d before an earlier one", r.Key, index)
		}
	}
	if distinct != n || len(in.all()) > 0 {
		t.Errorf("%d of %d were forwarded, and the app got %d", distinct, n, len(in.all()))
	}
}

func TestRegistryOutageDeadLettersNothingAndOutlastsARestart(t *testing.T) {
	s, in := inboxScene(t, harness.Options{Mode: harness.GRPCStream})
	registry := registrytest.Start(t)
	id := registry.Add(registrytest.Schema{Text: `{"type":"record","name":"R","fields":[{"name":"n","type":"long"}]}`})
	registry.Fail(registrytest.Answer(http.StatusNotFound, "no such page"))
	record := func(value []byte) *kgo.Record { return &kgo.Record{Key: []byte("k"), Value: value} }
	ids := s.Produce(record(registrytest.Frame(id, 2)), record(registrytest.Frame(id+1, 2)), record(registrytest.Frame(id, 4)))
	settings := []string{"decode.key: string", "decode.value: schema_registry", "decode.registry.url: " + registry.URL}

	first := s.Start(settings...)
	first.AwaitLog("waiting for the schema registry", "decode.registry.url")
	_, control := first.Addresses()
	if status := harness.Run(t, "status", "--control", control); !strings.Contains(status.Stdout, "decode.registry.url") {
		t.Errorf("status does not name the outage:\n%s%s", status.Stdout, status.Stderr)
	}
	first.Stop()
	if letters, base := s.DeadLetters(), s.Commit(0).Base; len(letters) > 0 || base > 0 || len(in.all()) > 0 {
		t.Fatalf("during the outage: %d dead letters, commit %d, and the app got %s", len(letters), base, in.values())
	}

	s.Start(settings...).AwaitLog("waiting for the schema registry")
	registry.Fail(nil)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	if got := fmt.Sprintf("%s %s", in.all()[0].Key, in.values()); got != `"k" {"n":1} {"n":2}` {
		t.Errorf("the app got %s", got)
	}
	if letters := s.DeadLetters(); len(letters) != 1 || !strings.Contains(testkafka.Header(letters[ids[1]], "pushka-dlq-reason"), "does not have it") {
		t.Errorf("dead letters: %v", letters)
	}
}
