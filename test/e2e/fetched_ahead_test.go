package e2e

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// These tests are about the records that the Kafka client has fetched and a slow sidecar has not polled.

const fetchedAhead = 3000

// startHeldBack starts a sidecar whose app holds every record until the returned channel is closed.
func startHeldBack(s *harness.Scene, settings ...string) (*harness.Sidecar, chan struct{}) {
	released := make(chan struct{})
	s.App.Handle(func(r *harness.Record) harness.Answer {
		r.Wait(released)
		return harness.Ack
	})
	sidecar := s.Start(append(settings, "target.timeout: 2m")...)
	s.Await("the first calls", func() bool { return len(s.App.Deliveries()) > 0 })
	return sidecar, released
}

func TestRecordsThatSurviveATruncationAreNotSkipped(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t, kfake.NumBrokers(2))})
	fake := s.Kafka.Fake
	ids := s.Produce(harness.Keyed(fetchedAhead, fetchedAhead)...)

	// The client looks for truncation only with version 2 of this request, which kfake does not offer.
	versions := &kmsg.ApiVersionsRequest{ClientSoftwareName: "test", ClientSoftwareVersion: "1"}
	offered, err := versions.RequestWith(t.Context(), s.Kafka.Client)
	if err != nil {
		t.Fatal(err)
	}
	for i, api := range offered.ApiKeys {
		if api.ApiKey == kmsg.OffsetForLeaderEpoch.Int16() {
			offered.ApiKeys[i].MinVersion = 2
		}
	}
	fake.ControlKey(kmsg.ApiVersions.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		return &kmsg.ApiVersionsResponse{Version: request.GetVersion(), ApiKeys: offered.ApiKeys}, nil, true
	})
	// The new leader says that the old epoch ended ten records before the end.
	var truncated atomic.Bool
	fake.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		truncated.Store(true)
		asked := request.(*kmsg.OffsetForLeaderEpochRequest).Topics[0].Partitions[0]
		return &kmsg.OffsetForLeaderEpochResponse{Version: request.GetVersion(), Topics: []kmsg.OffsetForLeaderEpochResponseTopic{{
			Topic:      s.Topic,
			Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{LeaderEpoch: asked.LeaderEpoch, EndOffset: fetchedAhead - 10}},
		}}}, nil, true
	})
	// Fetches from there on find the new epoch's records, and until then an empty log.
	var atEnd atomic.Bool
	fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		fetch := request.(*kmsg.FetchRequest)
		if len(fetch.Topics) == 0 {
			return nil, nil, false
		}
		from := fetch.Topics[0].Partitions[0].FetchOffset
		if from == fetchedAhead {
			atEnd.Store(true)
		}
		if from != fetchedAhead-10 || s.App.Acked() > fetchedAhead/2 {
			return nil, nil, false
		}
		return &kmsg.FetchResponse{Version: fetch.Version, Topics: []kmsg.FetchResponseTopic{{
			Topic: s.Topic, TopicID: fetch.Topics[0].TopicID,
			Partitions: []kmsg.FetchResponseTopicPartition{{HighWatermark: from, LastStableOffset: from, PreferredReadReplica: -1, RecordBatches: []byte{}}},
		}}}, nil, true
	})

	sidecar, released := startHeldBack(s, "kafka.properties.topic.metadata.refresh.interval.ms: 300")
	s.Await("the client to fetch it all", atEnd.Load)
	if err := fake.MoveTopicPartition(s.Topic, 0, 1-fake.LeaderFor(s.Topic, 0)); err != nil {
		t.Fatal(err)
	}
	s.Await("the client to ask the new leader", truncated.Load)
	close(released)
	sidecar.AwaitLog("truncated", fmt.Sprint(fetchedAhead-10))
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	s.Check(promise.NothingLost)
	// The last ten may come before the news of the truncation too, since afterwards they count as new records.
	for _, id := range ids[:fetchedAhead-10] {
		if times := len(s.App.DeliveriesOf(id)); times != 1 {
			t.Fatalf("%v was delivered %d times", id, times)
		}
	}
}

func TestAMemberFencedAtACommitStopsWithoutDeliveringWhatItFetched(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t)})
	s.Produce(harness.Keyed(fetchedAhead, fetchedAhead)...)
	sidecar, released := startHeldBack(s, staticMember)
	s.Kafka.Fake.ControlKey(kmsg.OffsetCommit.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		commit := request.(*kmsg.OffsetCommitRequest)
		return &kmsg.OffsetCommitResponse{Version: commit.Version, Topics: []kmsg.OffsetCommitResponseTopic{{
			Topic: s.Topic, Partitions: []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: kerr.FencedInstanceID.Code}},
		}}}, nil, true
	})
	// One ack makes sure of a commit.
	select {
	case released <- struct{}{}:
	case <-time.After(time.Minute):
	}
	if code := sidecar.Wait(); code != 1 {
		t.Errorf("exit code %d, want 1", code)
	}
	sidecar.AwaitLog(`group\.instance\.id`)
}
