package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// troubledRecords returns one record for each of n keys that no other record has.
func troubledRecords(n int) []*kgo.Record {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Partition: testkafka.ByKey, Key: fmt.Append(nil, "!", i), Value: []byte("bad")}
	}
	return records
}

func isTroubled(r *harness.Record) bool { return r.Key[0] == '!' }

// forTroubled is an app that has this answer for troubledRecords, and acks the rest.
func forTroubled(answer harness.Answer) harness.Handler {
	return func(r *harness.Record) harness.Answer {
		if isTroubled(r) {
			return answer
		}
		return harness.Ack
	}
}

// healthyWaits returns how long each healthy record since a time took to reach the app, shortest first.
func healthyWaits(s *harness.Scene, since time.Time) (waits []time.Duration) {
	seen := map[promise.ID]bool{}
	for _, r := range s.App.Deliveries() {
		if !isTroubled(r) && !seen[r.ID] && r.At.After(since) {
			waits = append(waits, r.At.Sub(time.UnixMilli(r.TimestampMs)))
		}
		seen[r.ID] = true
	}
	slices.Sort(waits)
	return waits
}

func TestHealthyKeysNeverWaitForTroubledOnes(t *testing.T) {
	type trouble struct {
		kind string
		keys int
	}
	cases := map[string]trouble{}
	for kind, keys := range map[string]int{"hang": 20, "502": 300, "Retry-After": 300, "400": harness.Scaled(300, 1000)} {
		for _, times := range harness.Scaled([]int{1}, []int{1, 10}) {
			cases[fmt.Sprint(kind, "x", keys*times)] = trouble{kind, keys * times}
		}
	}
	inModesAndCases(t, cases, func(t *testing.T, mode harness.Mode, c trouble) {
		s := onDefaults(t, harness.Options{Mode: mode, Partitions: 3})
		s.App.Handle(forTroubled(map[string]harness.Answer{
			"hang": harness.Hang, "502": blaming(mode, 502), "Retry-After": harness.Busy(time.Hour), "400": blaming(mode, 400),
		}[c.kind]))
		if sidecar := startAndJoin(s); c.kind == "hang" {
			c.keys = min(c.keys, sidecar.Status().Max/2)
		}

		began := time.Now()
		for _, id := range s.Produce(troubledRecords(c.keys)...) {
			s.History.Stuck(id)
		}
		produced, stop := s.Feed(harness.Scaled(50, 5), 100)
		// A full run outlasts two timeouts.
		s.Await("the healthy records", func() bool { return produced.Load() >= harness.Scaled[int64](30, 350) })
		if c.kind == "400" {
			s.Await("the rejected records' dead letters", func() bool { return lettersSoFar(s) >= c.keys })
		}
		stop()
		s.Await("every healthy record's ack", func() bool { return s.App.Acked() > int(produced.Load()) })

		waits := healthyWaits(s, began)
		within(t, "95% of the healthy records reached the app", waits[len(waits)*95/100], 2*time.Second)
		within(t, "all of them did", waits[len(waits)-1], 10*time.Second)
		var last time.Duration
		for id, letter := range s.Check() {
			if last = max(last, letter.Timestamp.Sub(began)); letter.Key[0] != '!' || c.kind == "Retry-After" {
				t.Errorf("%v is a dead letter", id)
			}
		}
		if c.kind == "400" {
			within(t, "the rejected records were dead letters", last, time.Minute)
		}
	})
}

func TestAMissingForwardTopicDoesNotStopDeadLetters(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := onDefaults(t, harness.Options{Mode: mode})
		aside := s.Kafka.Topic(1)
		s.App.Handle(forTroubled(harness.Reject("not an order")))
		sidecar := startAndJoin(s, `rules: [{when: '"padding" in headers', then: forward, topic: `+aside+`}]`)
		s.Kafka.DeleteTopic(aside)

		// That is more than one topic's slots for writes.
		const forwards = 1500
		for _, id := range s.Produce(padded(forwards, forwards, 1)...) {
			s.History.Stuck(id)
		}
		bad := s.Produce(troubledRecords(10)...)
		s.Await("the dead letters", func() bool { return lettersSoFar(s) >= len(bad) })
		if letters, view := s.Check(), sidecar.Status(); len(letters) != len(bad) || view.Forwarded > 0 {
			t.Errorf("%d dead letters, and %d records forwarded", len(letters), view.Forwarded)
		}
	})
}

func TestAPartitionOfUndecodableRecordsDoesNotStopTheOthers(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := onDefaults(t, harness.Options{Mode: mode, Partitions: 2})
		// At five a second, these would outlast the test's patience.
		bad, good := troubledRecords(harness.Scaled(1000, 10_000)), harness.Keyed(100, 10)
		for _, r := range bad {
			r.Partition = 0
		}
		for _, r := range good {
			r.Partition = 1
		}
		badIDs := s.Produce(bad...)
		for _, id := range badIDs {
			s.History.Bad(id)
		}
		s.Start("decode.value: json").AwaitLog("slowed to a trickle")

		began := time.Now()
		s.Produce(good...)
		s.Await("the other partition's acks", func() bool { return s.App.Acked() == len(good) })
		within(t, "the other partition's records were acked", time.Since(began), 10*time.Second)
		s.Finish(badIDs...)
	})
}
