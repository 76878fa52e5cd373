package upgrade

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
)

// A fate is what becomes of a record while the released build runs. It is also the record's value.
type fate string

const (
	acked fate = "acked"
	// waiting records meet a busy app, or wait behind one that does.
	waiting fate = "waiting"
	// failing records fail once, and are in backoff when the build stops.
	failing fate = "failing"
	// dead records are rejected. So are redriven ones, but a redrive then delivers them.
	dead     fate = "dead"
	redriven fate = "redriven"
	// unread records lie in the paused partition.
	unread fate = "unread"
)

// Each partition is left with one kind of stored state.
const (
	version1Partition = iota
	version2Partition
	pausedPartition
	partitions
)

// A story is the records that the released build starts on and this one finishes. Changing them outdates the fixture.
type story struct {
	*harness.Scene
	t       *testing.T
	records []*kgo.Record
}

func newStory(t *testing.T, options harness.Options) *story {
	t.Helper()
	options.Mode, options.Rules = harness.GRPCBatch, promise.Rules{KeyRuns: true}
	s := &story{Scene: harness.New(t, options), t: t}
	add := func(partition int32, key string, f fate) {
		s.records = append(s.records, &kgo.Record{
			Partition: partition, Key: []byte(key), Value: []byte(f), Headers: []kgo.RecordHeader{{Key: "origin", Value: []byte(key)}},
		})
	}
	for i, f := range []fate{acked, waiting, acked, acked, failing, acked, waiting, acked, acked, acked} {
		add(version1Partition, fmt.Sprint("order-", i), f)
	}
	// More records of one key wait between finished ones than version 1 has room to list.
	for i := range 8000 {
		add(version2Partition, "hot", waiting)
		add(version2Partition, strconv.Itoa(i%500), acked)
		add(version2Partition, strconv.Itoa(500+i%500), acked)
	}
	for i, f := range []fate{acked, redriven, dead, acked, redriven, redriven, dead, acked, unread, unread, unread} {
		add(pausedPartition, fmt.Sprint("invoice-", i), f)
	}
	return s
}

// with returns the records that have one of these fates.
func (s *story) with(fates ...fate) []*kgo.Record {
	return slices.DeleteFunc(slices.Clone(s.records), func(r *kgo.Record) bool { return !slices.Contains(fates, fate(r.Value)) })
}

func (s *story) allButUnread() []*kgo.Record { return s.with(acked, waiting, failing, dead, redriven) }

// begin has the released build bring each record to its fate, and stop.
func (s *story) begin(binary string) {
	s.App.Handle(func(r *harness.Record) harness.Answer {
		return map[fate]harness.Answer{
			acked: harness.Ack, waiting: harness.Busy(time.Hour), failing: harness.Retry("not yet"),
			dead: harness.Reject("bad"), redriven: harness.Reject("bad"),
		}[fate(r.Value)]
	})
	s.Produce(s.allButUnread()...)
	sidecar := s.StartBinary(binary, "retry.backoff: 1h", "retry.max_backoff: 1h")
	s.AwaitAcked(len(s.with(acked)))
	s.Await("the dead letters", func() bool { return s.Commit(pausedPartition).Base == s.Kafka.Ends(s.Topic)[pausedPartition] })
	operate(s.t, s.Scene, binary, "pause", fmt.Sprint("--partition=", pausedPartition))
	s.Produce(s.with(unread)...)
	sidecar.Stop()

	s.App.Handle(nil)
	for _, r := range s.with(redriven) {
		operate(s.t, s.Scene, binary, "dlq", "redrive", harness.ID(r).String())
	}
}

// finish requires that this build does what the released one left undone, and nothing else.
func (s *story) finish() {
	commits := s.Kafka.Committed(s.Group, s.Topic)
	for partition, prefix := range map[int32]string{version1Partition: "pushka1:", version2Partition: "pushka2:"} {
		if !strings.HasPrefix(commits[partition].Metadata, prefix) {
			s.t.Fatalf("partition %d was left with %q, want %s", partition, commits[partition].Metadata, prefix)
		}
	}
	binary := harness.Binary(s.t)

	s.expectDeliveries("a start", s.with(waiting, failing), func() {
		sidecar := s.Start()
		s.AwaitShared(sidecar)
		s.Await("all but the paused partition to end", func() bool { return s.Kafka.Lag(s.Group, s.Topic) <= int64(len(s.with(unread))) })
	})
	s.expectDeliveries("resume", s.with(unread), func() {
		operate(s.t, s.Scene, binary, "resume")
		s.Kafka.AwaitNoLag(s.Group, s.Topic)
	})
	// The checkers would take a redrive for a repeat, which is left to expectDeliveries.
	s.Check(promise.NothingLost, promise.KeyOrder)

	var list struct {
		Summary struct{ Pending, Redriven, Others, Invalid int }
	}
	if err := json.Unmarshal([]byte(operate(s.t, s.Scene, binary, "dlq", "list", "--summary", "--json")), &list); err != nil {
		s.t.Fatal(err)
	}
	if got := list.Summary; got.Pending != len(s.with(dead)) || got.Redriven != len(s.with(redriven)) || got.Others+got.Invalid > 0 {
		s.t.Errorf("the dead letters are %+v", got)
	}
	s.expectDeliveries("a redrive", s.with(dead), func() { operate(s.t, s.Scene, binary, "dlq", "redrive") })
}

// expectDeliveries requires that a step gives the app exactly these records, once each, as they were produced.
func (s *story) expectDeliveries(step string, want []*kgo.Record, do func()) {
	s.t.Helper()
	before := len(s.App.Deliveries())
	do()
	due := map[promise.ID]*kgo.Record{}
	for _, r := range want {
		due[harness.ID(r)] = r
	}
	for _, got := range s.App.Deliveries()[before:] {
		r := due[got.ID]
		if r == nil {
			s.t.Fatalf("%s delivered %v (%s), which was not due", step, got.ID, got.Value)
		}
		delete(due, got.ID)
		attempt := 1
		if fate(r.Value) == failing {
			attempt = 2
		}
		if !bytes.Equal(got.Key, r.Key) || !bytes.Equal(got.Value, r.Value) || !reflect.DeepEqual(got.Headers, r.Headers) || got.Attempt != attempt {
			s.t.Fatalf("%s delivered %+v, want attempt %d of %+v", step, got, attempt, r)
		}
	}
	if len(due) > 0 {
		s.t.Fatalf("%s left out %d of %d records", step, len(due), len(want))
	}
}

func TestThisBuildGoesOnFromWhereTheReleasedOneStopped(t *testing.T) {
	t.Parallel()
	binary := released(t)
	s := newStory(t, harness.Options{Partitions: partitions})
	s.begin(binary)
	s.finish()
}
