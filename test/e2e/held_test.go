package e2e

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

const (
	fewAttempts = "retry.attempts: 3"
	// noHolds is for tests of how a record becomes a dead letter, and not of what follows.
	noHolds = "dead_letter.hold: none"
)

// causes counts the records that have a letter, by the cause of the latest.
func causes(s *harness.Scene) map[string]int {
	counts := map[string]int{}
	for _, letter := range s.DeadLetters() {
		counts[testkafka.Header(letter, "pushka-dlq-cause")]++
	}
	return counts
}

// awaitHealed waits until the app has acked so many records and no letter is pending, and checks the promises.
func awaitHealed(t *testing.T, s *harness.Scene, acked int) {
	t.Helper()
	s.AwaitAcked(acked)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	s.Await("the holds to end", func() bool {
		for partition := range s.Kafka.Ends(s.Topic) {
			if len(s.Commit(partition).Entries) > 0 {
				return false
			}
		}
		return true
	})
	if pending := listLetters(t, s.Config(), "list", "--pending").Letters; len(pending) > 0 {
		t.Errorf("%d letters are pending, such as %v", len(pending), pending[0])
	}
	s.Check()
}

// failKeys fails the records of the keys that down picks, for as long as it does. Keyed names the keys.
func failKeys(down func(key int) bool) harness.Handler {
	return func(r *harness.Record) harness.Answer {
		if key, _ := strconv.Atoi(strings.TrimPrefix(string(r.Key), "key-")); down(key) {
			return harness.Retry("the shard is down")
		}
		return harness.Ack
	}
}

func TestAShardsOutageHealsInKeyOrderThroughACrashAndAHandover(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		keys := harness.Scaled(200, 10_000)
		s := harness.New(t, harness.Options{Mode: mode, Partitions: 3, Forget: true, Rules: promise.Rules{KeyRuns: mode == harness.GRPCBatch},
			Settings: []string{fewAttempts, shortSession, "retry.max_backoff: 1s"}})
		s.Kafka.CreateTopic(s.DLQTopic, 2)
		var recovered atomic.Bool
		s.App.Handle(failKeys(func(key int) bool { return key%5 == 0 && !recovered.Load() }))
		first := s.Start()
		produced, stop := s.Feed(keys, keys)
		s.Await("every failing key to be held", func() bool { held := first.Status().Held; return held.Keys == keys/5 && held.Letters > int64(keys/2) })

		first.Kill()
		second := s.Start()
		s.Await("the next owner to hold them", func() bool { return second.Status().Held.Keys == keys/5 })
		third := s.Start()
		s.AwaitShared(second, third)
		recovered.Store(true)
		second.Stop()
		stop()
		awaitHealed(t, s, int(produced.Load()))
	})
}

func TestALoneKeyIsHeldWithNoLagAndHealsUnaided(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	ids := s.Produce(harness.Keyed(20, 1)...)
	s.App.Handle(only(harness.Retry("no such account"), 4))
	sidecar := s.Start(fewAttempts)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	if got := causes(s); got["exhausted"] != 1 || got["held"] != 15 || s.App.Acked() != 4 {
		t.Fatalf("the letters are %v, and the app has acked %d", got, s.App.Acked())
	}
	s.Await("the letter to be tried again", func() bool { return len(s.App.DeliveriesOf(ids[4])) > 4 })
	if held := sidecar.Status().Held; held.Keys != 1 || held.Letters != 16 || held.Oldest[0].Offset != 4 || !strings.Contains(held.Oldest[0].Reason, "no such account") {
		t.Errorf("the status has %+v", held)
	}
	expectStates(t, s.Config(), 16, 0)

	s.App.Handle(nil)
	s.AwaitAcked(20)
	live := s.Produce(harness.Keyed(1, 1)...)[0]
	awaitHealed(t, s, 21)
	expectStates(t, s.Config(), 0, 16)
	if !s.App.DeliveriesOf(ids[19])[0].Redriven || s.App.DeliveriesOf(live)[0].Redriven {
		t.Error("only what comes from the dead-letter topic should be marked as redriven")
	}
}

func TestDiscardReleasesTheFollowersInOrder(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Mode: harness.HTTPSingle})
	s.Kafka.CreateTopic(s.DLQTopic, 4)
	// Each lane has records of many Kafka keys, which the dead-letter topic would spread over its partitions.
	records := harness.Keyed(40, 40)
	for i, r := range records {
		r.Headers = []kgo.RecordHeader{{Key: "account", Value: []byte(strconv.Itoa(i % 2))}}
	}
	ids := s.Produce(records...)
	s.App.Handle(only(harness.Retry("no"), 4))
	settings := []string{fewAttempts, "retry.max_backoff: 1h", `ordering_key: headers["account"]`}
	sidecar := s.Start(settings...)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	config := s.Config(settings...)

	sidecar.Stop()
	if refused := dlqCommand(t, 1, config, "discard"); !strings.Contains(refused.Stderr, "no member") {
		t.Errorf("with no sidecar it said %s", refused.Stderr)
	}
	s.Start(settings...)
	s.Await("the try that follows a start", func() bool { return len(s.App.DeliveriesOf(ids[4])) == 4 })
	if out := dlqCommand(t, 0, config, "discard", "--dry-run").Stdout; !strings.Contains(out, "1 matching dead letter") {
		t.Errorf("the dry run printed %s", out)
	}
	if out := dlqCommand(t, 0, config, "discard", s.Topic+"/0/8").Stdout; !strings.Contains(out, "Discarded 0 letters") || !strings.Contains(out, "behind an earlier letter") {
		t.Errorf("discarding a follower alone printed %s", out)
	}
	s.History.Discarded(0, ids[4])
	if out := dlqCommand(t, 0, config, "discard").Stdout; !strings.Contains(out, "Discarded 1 letter, and released 1 held key") {
		t.Errorf("it printed %s", out)
	}
	awaitHealed(t, s, 39)
	acked := slices.DeleteFunc(s.App.Deliveries(), func(r *harness.Record) bool { return r.ID == ids[4] })
	expectOnceInOrder(t, acked, 39, func(r *harness.Record) string { return strconv.Itoa(r.Index() % 2) })
	if letter := listLetters(t, config, "list", s.Topic+"/0/4").Letters[0]; letter["state"] != "discarded" {
		t.Errorf("the letter is %v", letter)
	}
}

func TestUnderHoldAllARejectWaitsForARedriveThroughItsOwner(t *testing.T) {
	inModes(t, []harness.Mode{harness.GRPCBatch, harness.GRPCStream}, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, Partitions: 2, Rules: promise.Rules{KeyRuns: mode == harness.GRPCBatch},
			Settings: []string{"dead_letter.hold: all"}})
		s.App.Handle(only(harness.Reject("unknown event"), 7, 57))
		sidecar := s.Start()
		produced, stop := s.Feed(500, 5)
		s.Await("followers", func() bool { return sidecar.Status().Held.Letters > 50 })
		config := s.Config()
		redrive := func() (done struct {
			StillHeld int `json:"still_held"`
			Released  int
		}) {
			t.Helper()
			if err := json.Unmarshal([]byte(dlqCommand(t, 0, config, "redrive", "--json").Stdout), &done); err != nil {
				t.Fatal(err)
			}
			return done
		}
		if done := redrive(); done.StillHeld != 1 || done.Released != 0 {
			t.Errorf("before the fix: %+v", done)
		}
		s.App.Handle(only(harness.Reject("another"), 57))
		if done := redrive(); done.StillHeld != 1 || done.Released != 10 {
			t.Errorf("after the first fix: %+v", done)
		}
		if first := listLetters(t, config, "list", "--cause", "rejected", "--pending").Letters; len(first) != 1 || !strings.Contains(first[0]["reason"].(string), "another") {
			t.Errorf("the follower that failed is listed as %v", first)
		}
		s.App.Handle(nil)
		if done := redrive(); done.StillHeld != 0 || done.Released < 40 {
			t.Errorf("after the second: %+v", done)
		}
		stop()
		awaitHealed(t, s, int(produced.Load()))
		if slices.ContainsFunc(s.App.Deliveries(), func(r *harness.Record) bool { return r.Owner != sidecar.Owner }) {
			t.Error("the command has called the app itself")
		}
	})
}

func TestAFrozenOwnerThatWakesSendsNoOldLetter(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Settings: []string{fewAttempts, shortSession}})
	ids := s.Produce(harness.Keyed(10, 1)...)
	s.App.Handle(only(harness.Retry("no"), 0))
	frozen := s.Start("retry.max_backoff: 3s")
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	frozen.Freeze()
	s.App.Handle(nil)
	s.Start()
	s.AwaitAcked(10)
	// The frozen one may yet fetch these, and write them as followers.
	s.Produce(harness.Keyed(10, 1)...)
	s.AwaitAcked(20)
	tries := len(s.App.DeliveriesOf(ids[0]))
	frozen.Thaw()
	frozen.AwaitLog("partitions lost")
	awaitHealed(t, s, 20)
	if now := len(s.App.DeliveriesOf(ids[0])); now != tries {
		t.Errorf("the first record came %d more times", now-tries)
	}
}

func TestARedriveLeavesOvertakenLettersUnlessAsked(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	// The key of record 0 goes on. That of record 1 has only another dead letter after it.
	ids := s.Produce(harness.Keyed(4, 2)...)
	s.App.Handle(only(harness.Reject("bad"), 0, 1, 3))
	s.Start()
	s.Finish(ids[0], ids[1], ids[3])
	s.App.Handle(nil)
	config := s.Config()
	if dry := dlqCommand(t, 0, config, "redrive", "--dry-run"); !strings.Contains(dry.Stdout, "2 matching") || !strings.Contains(dry.Stderr, "1 overtaken letter") {
		t.Errorf("the dry run gave %+v", dry)
	}
	if out := dlqCommand(t, 0, config, "redrive").Stdout; !strings.Contains(out, "2 acked") || !strings.Contains(out, "1 overtaken letter") || len(s.App.DeliveriesOf(ids[0])) != 1 {
		t.Errorf("it printed %s", out)
	}
	expectStates(t, config, 1, 2)
	dlqCommand(t, 0, config, "redrive", "--overtaken")
	expectStates(t, config, 0, 3)
}

func TestWhereNoHoldCanBeHadTheKeyWaitsInTheSource(t *testing.T) {
	inCases(t, map[string]string{"ordering: partition": "in place", "no Read": "grant Read on topic"}, func(t *testing.T, refusal string) {
		s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t), Rules: promise.Rules{ByPartition: refusal == "in place"}})
		s.Kafka.CreateTopic(s.DLQTopic, 1)
		s.App.Handle(failKeys(func(key int) bool { return key > 0 }))
		sidecar := s.Start(fewAttempts)
		var denial *kfake.FaultHandle
		if refusal != "in place" {
			// This broker grants everything when asked, so the refusal shows only at the first reading.
			denial = s.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: s.DLQTopic, Err: kerr.TopicAuthorizationFailed, Count: -1})
			s.Produce(&kgo.Record{Key: []byte("key-2")})
			sidecar.AwaitLog("cannot be read back")
		}
		ids := s.Produce(harness.Keyed(6, 2)...)
		s.Await("more tries than its attempts", func() bool { return len(s.App.DeliveriesOf(ids[1])) > 5 })
		if held := sidecar.Status().Held; held.InSource != 1 || !strings.Contains(held.Refusal, refusal) || s.Commit(0).Base != ids[1].Offset {
			t.Errorf("the status has %+v, and the commit is at %d", held, s.Commit(0).Base)
		}
		if denial != nil {
			denial.Remove()
		}
		s.App.Handle(nil)
		awaitHealed(t, s, int(ids[5].Offset)+1)
	})
}

func TestASeekKeepsAHoldThatItDoesNotReadAgain(t *testing.T) {
	s, in := inboxScene(t, harness.Options{Settings: []string{"dead_letter.hold: all"}})
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if r.Index() == 1 {
			return harness.Reject("bad")
		}
		return in.take(r)
	})
	s.Produce(harness.Keyed(5, 1)...)
	sidecar := s.Start()
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	config := s.Config()
	operate(t, "seek", "--config="+config, "--to=3")
	s.Await("the key to wait behind its letters", func() bool { return sidecar.Status().Waiting == 2 })
	expectStates(t, config, 4, 0)

	s.App.Handle(in.take)
	operate(t, "seek", "--config="+config, "--to=earliest")
	s.Await("the records again", func() bool { return len(in.all()) == 6 })
	if got := in.values(); got != "0 0 1 2 3 4" {
		t.Errorf("the app got %s", got)
	}
	expectStates(t, config, 0, 4)
}
