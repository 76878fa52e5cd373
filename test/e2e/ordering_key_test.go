package e2e

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
)

func TestATombstoneKeepsItsPlaceAmongItsKafkaKeysRecordsThroughRetriesAndAHandover(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mode     harness.Mode
		settings []string
	}{
		"single": {harness.HTTPSingle, []string{"ordering_key: value.id"}},
		"stream": {harness.GRPCStream, []string{`ordering_key: "value == null ? key : value.id"`}},
		"runs":   {harness.GRPCBatch, []string{"ordering_key: value.id", "batch.key_runs: true"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, in := inboxScene(t, harness.Options{Mode: c.mode, Settings: append(c.settings, "decode.value: json")})
			var busyAt, refusals atomic.Int64
			s.App.Handle(func(r *harness.Record) harness.Answer {
				if r.Offset == busyAt.Load() {
					refusals.Add(1)
					return harness.Busy(0)
				}
				return in.take(r)
			})
			key := []byte("k")
			s.Produce(
				&kgo.Record{Key: key, Value: []byte(`{"id":"a"}`)},
				&kgo.Record{Key: key, Value: []byte(`{"id":"b"}`)},
				&kgo.Record{Key: key},
				&kgo.Record{Key: key, Value: []byte(`{"id":"b"}`)},
				&kgo.Record{Key: []byte("other")},
			)
			expect := func(want ...int64) {
				t.Helper()
				before := refusals.Load()
				s.Await("the retries", func() bool { return refusals.Load() >= before+3 && len(in.all()) >= len(want) })
				var got []int64
				for _, r := range in.all() {
					got = append(got, r.Offset)
				}
				if slices.Sort(got); !slices.Equal(got, want) {
					t.Fatalf("while record %d failed, the app acked %v, want %v", busyAt.Load(), got, want)
				}
			}

			first := s.Start()
			expect(1, 4)
			first.Stop()
			s.Start()
			expect(1, 4)
			busyAt.Store(2)
			expect(0, 1, 4)
			busyAt.Store(-1)
			s.Kafka.AwaitNoLag(s.Group, s.Topic)
			if got := in.all(); len(got) != 5 || got[3].Offset != 2 || got[4].Offset != 3 {
				t.Errorf("the app got %s", in.values())
			}
		})
	}
}

func TestWithZeroAttemptsAnUndecodableRecordIsNotOvertaken(t *testing.T) {
	s, in := inboxScene(t, harness.Options{})
	account := func(key, value, account string) *kgo.Record {
		return &kgo.Record{Key: []byte(key), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "account", Value: []byte(account)}}}
	}
	s.Produce(
		account("k1", "not JSON", "a"), account("k2", "1", "a"), account("k1", "2", "b"),
		&kgo.Record{Key: []byte("k3"), Value: []byte("nor is this")}, account("k3", "4", "c"), account("k4", "5", "d"),
	)
	sidecar := s.Start("retry.attempts: 0", "decode.value: json", "ordering_key: headers.account")
	s.Await("the other accounts to be committed", func() bool { return s.Commit(0).Finished(2) && s.Commit(0).Finished(5) })
	sidecar.Stop()
	if got := in.values(); got != "2 5" && got != "5 2" {
		t.Errorf("the app got %s", got)
	}
}
