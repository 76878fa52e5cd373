package e2e

import (
	"bytes"
	"crypto/rand"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestALoneBadRecordOnAQuietTopicIsDeadLetteredAfterItsAttempts(t *testing.T) {
	type failure struct {
		mode   harness.Mode
		answer harness.Answer
	}
	inCases(t, map[string]failure{
		"failure":        {harness.GRPCSingle, harness.Retry("no")},
		"500":            {harness.HTTPSingle, harness.Status(500)},
		"failed batch":   {harness.HTTPBatch, harness.Status(500)},
		"timeout":        {harness.HTTPSingle, harness.Hang},
		"stream timeout": {harness.GRPCStream, harness.Hang},
	}, func(t *testing.T, c failure) {
		s := harness.New(t, harness.Options{Mode: c.mode})
		bad := s.Produce(harness.Keyed(1, 1)...)[0]
		s.App.Handle(always(c.answer))
		settings := []string{"retry.attempts: 8", noHolds}
		if c.answer == harness.Hang {
			// A call that times out on a busy machine may never reach the app, which then counts too few.
			s.History.Bad(bad)
			settings = append(settings, "target.timeout: 300ms")
		}
		s.Start(settings...)
		wantLetter(t, s.Finish(bad)[0], "cause", "exhausted", "attempts", "8")
		deliveries := s.App.Deliveries()
		if len(deliveries) > 8 || c.answer != harness.Hang && len(deliveries) < 8 {
			t.Fatalf("the app got the record %d times, want 8", len(deliveries))
		}
		for i, d := range deliveries {
			if len(deliveries) == 8 && d.Attempt != i+1 {
				t.Errorf("delivery %d is numbered %d", i+1, d.Attempt)
			}
		}
	})
}

func TestADeadLetterThatTheBrokerRefusesHoldsItsKeyAndItsOffset(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t)})
	s.Kafka.CreateTopic(s.DLQTopic, 1)
	refusal := s.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.DLQTopic, Err: kerr.TopicAuthorizationFailed, Count: -1})
	ids := s.Produce(harness.Keyed(20, 2)...)
	s.App.Handle(only(harness.Reject("bad"), 4))
	sidecar := s.Start()
	sidecar.AwaitLog(complaint, s.DLQTopic)
	s.Await("the write to be tried again", func() bool { return refusal.Hits() >= 3 })
	s.Await("the other key's commit", func() bool { return s.Commit(0).Finished(19) })
	if base, next := s.Commit(0).Base, s.App.DeliveriesOf(ids[6]); base != 4 || len(next) > 0 {
		t.Errorf("committed %d and sent the key's next record %d times, want 4 and never", base, len(next))
	}
	refusal.Remove()
	s.Finish(ids[4])
}

func incompressible(size int) []byte {
	b := make([]byte, size)
	rand.Read(b)
	return b
}

func TestARecordAtTheTopicsSizeLimitIsDeadLetteredWithALongReasonCut(t *testing.T) {
	inModes(t, harness.Singles, func(t *testing.T, mode harness.Mode) {
		const limit = 2_000_000
		s := harness.New(t, harness.Options{Mode: mode, TopicSettings: []string{"max.message.bytes=" + strconv.Itoa(limit)}})
		s.Kafka.Client = s.Kafka.NewClient(kgo.ProducerBatchMaxBytes(2 * limit))
		record := &kgo.Record{Value: incompressible(limit - 100)}
		s.App.Handle(always(harness.Reject(strings.Repeat("a long story ", 8000))))
		s.Start()
		letter := s.Finish(s.Produce(record)...)[0]
		if reason := testkafka.Header(letter, "pushka-dlq-reason"); len(reason) > 1024 || !strings.Contains(reason, "a long story") {
			t.Errorf("the reason has %d bytes: %.100q", len(reason), reason)
		}
		if !bytes.Equal(letter.Value, record.Value) {
			t.Error("the value changed")
		}
	})
}

func TestARecordTooLargeForTheAppIsDeadLetteredUnsentWithTheRemedy(t *testing.T) {
	inModes(t, []harness.Mode{harness.GRPCSingle, harness.GRPCStream}, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, TopicSettings: []string{"max.message.bytes=6000000"}})
		s.Kafka.Client = s.Kafka.NewClient(kgo.ProducerBatchMaxBytes(5_500_000))
		records := harness.Keyed(20, 2)
		records[0].Value = incompressible(5_000_000)
		large := s.Produce(records...)[0]
		s.History.Bad(large)
		// The record is larger than the whole buffer too.
		s.Start("buffer: 4MiB")
		letter := s.Finish(large)[0]
		wantLetter(t, letter, "cause", "too_large")
		if reason := testkafka.Header(letter, "pushka-dlq-reason"); !strings.Contains(reason, "max_request") || !strings.ContainsAny(reason, "45") {
			t.Errorf("the reason %q lacks the size or the remedy", reason)
		}
		if len(s.App.DeliveriesOf(large)) > 0 {
			t.Error("the record was sent")
		}
	})
}

func TestADeadLetterNamesItsOriginAndIsStampedAfresh(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 12, TopicSettings: []string{"retention.ms=-1"}})
	s.Kafka.CreateTopic(s.DLQTopic, 1, "retention.ms=604800000", "max.message.bytes=2000000")
	began := time.Now().Add(-time.Second)
	old := began.AddDate(0, 0, -30)
	id := s.Produce(&kgo.Record{Partition: 7, Key: []byte("k"), Timestamp: old})[0]
	s.App.Handle(always(harness.Reject("expired card")))
	s.Start()
	letter := s.Finish(id)[0]
	wantLetter(t, letter, "version", "1", "topic", s.Topic, "partition", "7", "offset", "0", "group", s.Group,
		"timestamp", strconv.FormatInt(old.UnixMilli(), 10), "cause", "rejected", "attempts", "1")
	if reason := testkafka.Header(letter, "pushka-dlq-reason"); !strings.Contains(reason, "expired card") {
		t.Errorf("the reason is %q", reason)
	}
	if letter.Timestamp.Before(began) {
		t.Errorf("the dead letter is stamped %v", letter.Timestamp)
	}
}

func TestWithZeroAttemptsAFailingKeyWaitsAndNothingIsDeadLettered(t *testing.T) {
	inCases(t, map[string]harness.Answer{"retry": harness.Retry("no"), "reject": harness.Reject("never")}, func(t *testing.T, answer harness.Answer) {
		s := harness.New(t, harness.Options{})
		ids := s.Produce(harness.Keyed(100, 10)...)
		s.App.Handle(only(answer, 12))
		s.Start("retry.attempts: 0", "retry.max_backoff: 40ms")
		s.AwaitAcked(91)
		s.Await("more than the default attempts", func() bool { return len(s.App.DeliveriesOf(ids[12])) > 10 })
		s.History.Stuck(ids[12])
		s.Check()
		s.App.Handle(nil)
		s.Finish()
	})
}

func TestARecordThatKillsTheAppIsTheOnlyDeadLetter(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, Partitions: 2})
		killer := s.Produce(harness.Keyed(400, 40)...)[100]
		s.History.Bad(killer)
		s.App.Handle(func(r *harness.Record) harness.Answer {
			if r.ID == killer {
				return harness.Crash
			}
			r.Sleep(time.Millisecond)
			return harness.Ack
		})
		s.Start("retry.attempts: 1", noHolds)
		wantLetter(t, s.Finish(killer)[0], "cause", "crashed")
	})
}

func TestARecordsCountsAndWaitFollowItFromMemberToMember(t *testing.T) {
	type fate struct {
		answer harness.Answer
		// tries is how many the first member makes, and cause what the record comes to under a short backoff.
		tries int
		cause string
	}
	inCases(t, map[string]fate{
		"attempts":    {harness.Retry("no"), 1, "exhausted"},
		"crashes":     {harness.Crash, 2, "crashed"},
		"Retry-After": {harness.Busy(time.Hour), 1, ""},
	}, func(t *testing.T, c fate) {
		s := harness.New(t, harness.Options{Settings: []string{"retry.attempts: 3", noHolds}})
		s.App.Handle(always(c.answer))
		bad := s.Produce(harness.Keyed(1, 1)...)[0]
		s.History.Bad(bad)
		for member := range 3 {
			backoff := "1h"
			if member == 2 && c.cause == "" {
				backoff = "20ms"
			}
			sidecar := s.Start("retry.backoff: "+backoff, "retry.max_backoff: "+backoff)
			s.Await("the record to wait", func() bool { return sidecar.Status().Backoff > 0 && len(s.Commit(0).Failing) > 0 })
			sidecar.Stop()
		}
		if tries := s.App.Counts().Deliveries; tries != c.tries {
			t.Fatalf("three members made %d tries, want %d", tries, c.tries)
		}
		if c.cause != "" {
			s.Start()
			wantLetter(t, s.Finish(bad)[0], "cause", c.cause)
			if tries := s.App.Counts().Deliveries; tries != c.tries+2 {
				t.Errorf("%d tries in all, want two more than the first member's %d", tries, c.tries)
			}
		}
	})
}
