package e2e

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestACrashRepeatsOnlyTheRecordsThatHung(t *testing.T) {
	type crash struct {
		mode    harness.Mode
		records int
		hung    []int
	}
	inCases(t, map[string]crash{
		"two of ten":    {harness.HTTPSingle, 10, []int{0, 1}},
		"one of 40,001": {harness.GRPCStream, 40_001, []int{0}},
	}, func(t *testing.T, c crash) {
		s := harness.New(t, harness.Options{Mode: c.mode, Settings: []string{staticMember, "target.timeout: 4m"}})
		s.Produce(harness.Keyed(c.records, c.records)...)
		s.App.Handle(only(harness.Hang, c.hung...))
		killed := s.Start()
		s.AwaitAcked(c.records - len(c.hung))
		s.Await("the acks to be committed", func() bool {
			return slices.Equal(s.Commit(0).Marks, []offsets.Range{{From: int64(len(c.hung)), To: int64(c.records)}})
		})
		killed.Kill()
		before := s.App.Counts().Deliveries
		s.App.Handle(nil)
		s.Start()
		s.Finish()
		if again := s.App.Counts().Deliveries - before; again != len(c.hung) {
			t.Errorf("%d records came after the crash, want %d", again, len(c.hung))
		}
	})
}

func TestMarksAreCarriedThroughOwnersThatNeverFinishTheOldestRecord(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.App.Handle(only(harness.Busy(100*time.Millisecond), 0))
	records := harness.Keyed(300, 300)
	for round, part := range slices.Collect(slices.Chunk(records, 100)) {
		s.Produce(part...)
		sidecar := s.Start()
		s.AwaitAcked(100*round + 99)
		sidecar.Stop()
	}
	s.App.Handle(nil)
	s.Start()
	s.Finish()
}

func TestMetadataThatTheBrokerFindsTooLargeIsShrunkAndNothingIsSkipped(t *testing.T) {
	t.Parallel()
	const limit = 200
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t)})
	refusals := s.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.OffsetMetadataTooLarge, Count: -1,
		When: func(request kmsg.Request) bool {
			metadata := request.(*kmsg.OffsetCommitRequest).Topics[0].Partitions[0].Metadata
			return metadata != nil && len(*metadata) > limit
		}})
	s.Produce(harness.Keyed(4000, 4000)...)
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if r.Offset%10 == 9 {
			return harness.Busy(time.Second)
		}
		return harness.Ack
	})
	first := s.Start()
	s.AwaitAcked(3600)
	first.Stop()
	if commit := s.Commit(0); commit.Base != 9 || refusals.Hits() == 0 {
		t.Fatalf("committed %d after %d refusals, want 9 after some", commit.Base, refusals.Hits())
	}
	s.App.Handle(nil)
	s.Start()
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	s.Check(promise.NothingLost, promise.KeyOrder, promise.NoFlood)
}

func TestMetadataThatCannotBeTrustedSkipsNothing(t *testing.T) {
	marked := func(base int64, epoch int32) string {
		return offsets.State{Base: base, Epoch: epoch, Marks: []offsets.Range{{From: base + 1, To: 10}}}.Encode(offsets.DefaultLimit)
	}
	inCases(t, map[string]string{
		"foreign":      "consumer-1-3f2a",
		"damaged":      marked(2, 100)[:len(marked(2, 100))-1],
		"another base": marked(1, 100),
		// The log was truncated after the marks were made, and a later leader wrote these records.
		"an earlier leader's": marked(2, 0),
	}, func(t *testing.T, metadata string) {
		s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t), Unchecked: true})
		s.Kafka.Fake.ShufflePartitionLeaders()
		s.Produce(harness.Keyed(10, 10)...)
		s.Kafka.Commit(s.Group, s.Topic, 0, 2, metadata)
		s.Start()
		s.Kafka.AwaitNoLag(s.Group, s.Topic)
		if acks := s.App.Counts().Acks; acks != 8 {
			t.Errorf("the app got %d records, want the 8 from the commit on", acks)
		}
	})
}

func TestStartSaysWhereANewGroupBegins(t *testing.T) {
	noon := time.Now().Add(-time.Hour).Truncate(time.Second)
	type start struct {
		setting string
		first   int
	}
	inCases(t, map[string]start{
		"earliest":      {"earliest", 0},
		"latest":        {"latest", 20},
		"a time":        {noon.Format(time.RFC3339), 12},
		"past the last": {noon.Add(30 * time.Minute).Format(time.RFC3339), 20},
	}, func(t *testing.T, c start) {
		s := harness.New(t, harness.Options{Partitions: 2})
		records := harness.Keyed(20, 20)
		for i, r := range records {
			r.Timestamp = noon.Add(time.Duration(i-12) * time.Second)
		}
		s.Kafka.Produce(s.Topic, records...)
		s.Expect(records[c.first:]...)
		s.Start("start: " + c.setting)
		s.Finish()
		if got := s.App.Counts().Deliveries; got != 20-c.first {
			t.Errorf("the app got %d records, want %d", got, 20-c.first)
		}
	})
}

func TestRecordsAfterAStartAtLatestSurviveARestartThoughNoneWasAcked(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 3, Settings: []string{"start: latest", staticMember}})
	s.Kafka.Produce(s.Topic, harness.Keyed(5, 5)...)
	s.App.Handle(always(harness.Status(500)))
	first := s.Start("retry.backoff: 1m", "retry.max_backoff: 1m")
	s.AwaitShared(first)
	s.Produce(harness.Keyed(10, 10)...)
	s.Await("a failure", func() bool { return s.App.Counts().Calls > 0 })
	first.Kill()
	s.App.Handle(nil)
	s.Start()
	s.Finish()
	if acked := s.App.Acked(); acked != 10 {
		t.Errorf("the app acked %d records, want the 10 after the start", acked)
	}
}

func TestAnAddedPartitionIsReadFromItsBeginningWhateverStartSays(t *testing.T) {
	inCases(t, map[string]bool{"while running": false, "while stopped": true}, func(t *testing.T, stopped bool) {
		s := harness.New(t, harness.Options{Settings: []string{"start: latest", "kafka.properties.topic.metadata.refresh.interval.ms: 1000"}})
		sidecar := s.Start()
		s.AwaitShared(sidecar)
		if stopped {
			sidecar.Stop()
		}
		s.Kafka.GrowTopic(s.Topic, 3)
		s.Produce(harness.Keyed(30, 30)...)
		if stopped {
			s.Start()
		}
		s.Finish()
	})
}

func TestWhenRetentionHasPassedTheCommitTheGapIsLoggedAndCounted(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Settings: []string{"start: latest"}})
	records := harness.Keyed(100, 10)
	s.Kafka.Produce(s.Topic, records...)
	s.Kafka.Commit(s.Group, s.Topic, 0, 10, "")
	var oldest kadm.Offsets
	oldest.AddOffset(s.Topic, 0, 60, -1)
	if _, err := s.Kafka.Admin.DeleteRecords(context.Background(), oldest); err != nil {
		t.Fatal(err)
	}
	s.Expect(records[60:]...)
	sidecar := s.Start()
	s.Finish()
	sidecar.AwaitLog(complaint, s.Topic, "(?i)retention")
	if expired := sidecar.Status().Expired; expired != 50 {
		t.Errorf("%d offsets are counted as expired, want 50", expired)
	}
}

func TestACommitBeyondTheEndOfTheLogSkipsNothing(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Unchecked: true})
	s.Produce(harness.Keyed(10, 10)...)
	s.Kafka.Commit(s.Group, s.Topic, 0, 1000, "")
	sidecar := s.Start()
	s.AwaitAcked(10)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	sidecar.AwaitLog(complaint, s.Topic)
}

func TestARecreatedTopicIsReadFromItsBeginning(t *testing.T) {
	type recreation struct {
		records int
		stopped bool
		latest  bool
	}
	inCases(t, map[string]recreation{
		"start: latest":  {records: 50, latest: true},
		"shorter":        {records: 5},
		"longer":         {records: 50},
		"longer, unseen": {records: 50, stopped: true},
	}, func(t *testing.T, c recreation) {
		s := harness.New(t, harness.Options{Settings: []string{"kafka.properties.topic.metadata.refresh.interval.ms: 1000"}})
		// Offset 3 stays unfinished, so that the old topic leaves marks behind.
		s.App.Handle(only(harness.Busy(time.Hour), 3))
		sidecar := s.Start(map[bool]string{false: "start: earliest", true: "start: latest"}[c.latest])
		s.AwaitShared(sidecar)
		s.Produce(harness.Keyed(20, 20)...)
		s.Await("the old topic's commit", func() bool { return s.Commit(0).Finished(19) })
		if c.stopped {
			sidecar.Stop()
		}
		s.Kafka.DeleteTopic(s.Topic)
		s.Kafka.CreateTopic(s.Topic, 1)
		fresh := make([]*kgo.Record, c.records)
		for i := range fresh {
			fresh[i] = &kgo.Record{Key: []byte("key-" + strconv.Itoa(i)), Value: []byte("fresh")}
		}
		s.Kafka.Produce(s.Topic, fresh...)
		if c.stopped {
			s.Start()
		}
		s.Await("all of the new topic", func() bool {
			seen := map[int64]bool{}
			for _, d := range s.App.Deliveries() {
				if string(d.Value) == "fresh" {
					seen[d.Offset] = true
				}
			}
			return len(seen) == c.records
		})
		s.Kafka.AwaitNoLag(s.Group, s.Topic)
	})
}
