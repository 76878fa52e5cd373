package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestGoodRecordsAreAckedInOrderAndExactlyTheBadOnesAreDeadLetters(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		isBad := func(i int) bool { return i%500 == i/500*37%500 }
		s := harness.New(t, harness.Options{Mode: mode, Partitions: 4, Forget: true})
		var bad []promise.ID
		for i, id := range s.Produce(harness.Keyed(harness.Scaled(5_000, 200_000), harness.Scaled(250, 10_000))...) {
			if isBad(i) {
				bad = append(bad, id)
			}
		}
		s.App.Handle(func(r *harness.Record) harness.Answer {
			if isBad(r.Index()) {
				return harness.Retry("no such customer")
			}
			return harness.Ack
		})
		s.Start("retry.attempts: 3", noHolds)
		for _, letter := range s.Finish(bad...) {
			wantLetter(t, letter, "cause", "exhausted", "attempts", "3", "group", s.Group)
		}
		if s.Kafka.Fake == nil && os.Getenv(testkafka.ApacheVariable) != "" && mode.Name == "single" {
			wantNoLagInKafkasTool(t, s, 4)
		}
	})
}

func wantNoLagInKafkasTool(t *testing.T, s *harness.Scene, partitions int) {
	t.Helper()
	table := testkafka.Script(t, "tool", "consumer-groups", "--bootstrap-server", s.Kafka.Brokers[0], "--describe", "--group", s.Group)
	caughtUp := 0
	for line := range strings.Lines(table) {
		// The columns are GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG.
		if f := strings.Fields(line); len(f) > 5 && f[1] == s.Topic && f[5] == "0" {
			caughtUp++
		}
	}
	if caughtUp != partitions {
		t.Errorf("Kafka's tool shows lag 0 on %d of %d partitions:\n%s", caughtUp, partitions, table)
	}
}

func TestTwoGroupsInOneProcessEachGetEveryRecord(t *testing.T) {
	t.Parallel()
	billing := harness.New(t, harness.Options{Partitions: 3})
	audit := harness.New(t, harness.Options{Mode: harness.HTTPSingle, Kafka: billing.Kafka, Topic: billing.Topic})
	records := harness.Keyed(500, 50)
	billing.Produce(records...)
	audit.Expect(records...)
	describe := func(name string, s *harness.Scene) string {
		return fmt.Sprintf("{name: %s, topics: [%s], group: %s, target: {url: %q}}", name, s.Topic, s.Group, s.App.URL())
	}
	billing.Start("subscriptions: [" + describe("billing", billing) + ", " + describe("audit", audit) + "]")
	for name, s := range map[string]*harness.Scene{"billing": billing, "audit": audit} {
		s.Finish()
		if got := s.App.Deliveries()[0].Subscription; got != name {
			t.Errorf("the app of %s was called for %q", name, got)
		}
	}
}

func TestFlagsOrVariablesStandInForAFile(t *testing.T) {
	inCases(t, map[string]bool{"flags": true, "variables": false}, func(t *testing.T, flags bool) {
		s := harness.New(t, harness.Options{})
		s.Produce(harness.Keyed(20, 5)...)
		var env []string
		args := []string{"run"}
		for name, value := range map[string]string{
			"brokers": strings.Join(s.Kafka.Brokers, ","), "topic": s.Topic, "group": s.Group, "target": s.App.URL(),
			"metrics": "127.0.0.1:0", "control": "127.0.0.1:0",
		} {
			if flags {
				args = append(args, "--"+name, value)
			} else {
				env = append(env, "PUSHKA_"+strings.ToUpper(name)+"="+value)
			}
		}
		sidecar := harness.Spawn(t, env, args...)
		s.Finish()
		sidecar.Stop()
	})
}

func TestAnAppOnAUnixSocketGetsItsRecords(t *testing.T) {
	inModes(t, []harness.Mode{harness.GRPCStream, harness.HTTPSingle}, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, Unix: true})
		s.Produce(harness.Keyed(100, 10)...)
		s.Start()
		s.Finish()
	})
}

func TestTheAppHasAsManyAtOnceAsOrderingAndLimitsAllowAndNoMore(t *testing.T) {
	type limits struct {
		options  harness.Options
		key      func(i int) []byte
		parallel int
	}
	among := func(keys int) func(int) []byte { return func(i int) []byte { return fmt.Append(nil, i%keys) } }
	max6 := []string{"concurrency.max: 6"}
	inCases(t, map[string]limits{
		"one per key":       {key: among(3), parallel: 3},
		"per_key":           {options: harness.Options{Rules: promise.Rules{PerKey: 2}}, key: among(2), parallel: 4},
		"partition":         {options: harness.Options{Partitions: 2, Rules: promise.Rules{ByPartition: true}}, key: among(50), parallel: 2},
		"none":              {options: harness.Options{Rules: promise.Rules{Unordered: true}, Settings: max6}, key: among(1), parallel: 6},
		"null keys":         {options: harness.Options{Settings: max6}, key: func(int) []byte { return nil }, parallel: 6},
		"the empty key":     {key: func(int) []byte { return []byte{} }, parallel: 1},
		"max in stream":     {options: harness.Options{Mode: harness.GRPCStream, Settings: max6}, key: among(50), parallel: 6},
		"max calls of HTTP": {options: harness.Options{Mode: harness.HTTPSingle, Settings: max6}, key: among(50), parallel: 6},
	}, func(t *testing.T, c limits) {
		s := harness.New(t, c.options)
		records := harness.Keyed(200, 1)
		for i, r := range records {
			r.Key = c.key(i)
		}
		s.Produce(records...)
		s.App.Handle(func(r *harness.Record) harness.Answer {
			// Until the app has been filled once, it waits for that.
			for s.App.Counts().Peak < c.parallel && time.Since(r.At) < time.Second {
				r.Sleep(time.Millisecond)
			}
			r.Sleep(time.Millisecond)
			return harness.Ack
		})
		s.Start()
		s.Finish()
		if peak := s.App.Counts().Peak; peak != c.parallel {
			t.Errorf("the app had %d at once, want %d", peak, c.parallel)
		}
	})
}

func TestAPatternFindsNewTopicsButNeverTheDeadLetters(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.DLQTopic = s.Topic + "-dead"
	ids := s.Produce(harness.Keyed(10, 10)...)
	s.App.Handle(only(harness.Reject("bad"), 3))
	sidecar := s.Start("topics: ['^"+s.Topic+".*']", "dead_letter.topic: "+s.DLQTopic, "kafka.properties.topic.metadata.refresh.interval.ms: 500")
	s.Finish(ids[3])

	later, records := s.Topic+"-later", harness.Keyed(3, 3)
	s.Kafka.CreateTopic(later, 2)
	s.Kafka.Produce(later, records...)
	s.Expect(records...)
	s.Kafka.AwaitNoLag(s.Group, later)
	s.Finish(ids[3])
	for _, p := range sidecar.Status().Partitions {
		if p.Topic == s.DLQTopic {
			t.Errorf("the sidecar consumes its dead-letter topic")
		}
	}
}

func TestAbortedRecordsAreHiddenAndLagReachesZeroPastTheLastMarker(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	producer := s.Kafka.NewClient(kgo.TransactionalID(s.Group))
	transact := func(end kgo.TransactionEndTry) {
		records := harness.Keyed(10, 3)
		err := producer.BeginTransaction()
		if err == nil {
			err = testkafka.Produce(producer, s.Topic, records...)
		}
		if err == nil {
			err = producer.EndTransaction(context.Background(), end)
		}
		if err != nil {
			t.Fatal(err)
		}
		if end == kgo.TryCommit {
			s.Expect(records...)
		}
	}
	transact(kgo.TryCommit)
	transact(kgo.TryAbort)
	transact(kgo.TryCommit)
	s.Start()
	s.AwaitAcked(20)
	s.Finish()
	transact(kgo.TryAbort)
	s.Finish()
	if got := s.App.Counts().Deliveries; got != 20 {
		t.Errorf("the app got %d records, and 20 were committed", got)
	}
}

func TestTheGapsOfACompactedTopicAreCommittedPast(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t), TopicSettings: []string{"cleanup.policy=compact"}})
	for range 3 {
		s.Kafka.Produce(s.Topic, harness.Keyed(40, 7)...)
		s.Kafka.Produce(s.Topic, &kgo.Record{Key: []byte(s.Kafka.Name("unique"))})
	}
	s.Kafka.Fake.Compact()
	kept := s.Expect(s.Kafka.Consume(s.Topic)...)
	if len(kept) > 60 {
		t.Fatalf("compaction left %d records", len(kept))
	}
	s.Start()
	s.Finish()
}
