package group_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/ops/group"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// scene is a group that has reached offset 4 of a partition with ten records.
type scene struct {
	*group.Group
	t       *testing.T
	kafka   *testkafka.Cluster
	cluster *kafkaclient.Cluster
	name    string
	tp      group.TP
}

func newScene(t *testing.T, k *testkafka.Cluster, metadata string) *scene {
	t.Helper()
	cluster, err := kafkaclient.New(config.Kafka{Brokers: k.Brokers}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	s := &scene{t: t, kafka: k, cluster: cluster, name: k.Name("group"), tp: group.TP{Topic: k.Topic(1)}}
	s.Group = group.New(cluster, &config.Subscription{Group: s.name})
	for range 10 {
		k.Produce(s.tp.Topic, &kgo.Record{})
	}
	k.Commit(s.name, s.tp.Topic, 0, 4, metadata)
	return s
}

// join adds a member that follows no request.
func (s *scene) join(clientID string) *kgo.Client {
	s.t.Helper()
	member := s.kafka.NewClient(kgo.ClientID(clientID), kgo.ConsumerGroup(s.name), kgo.ConsumeTopics(s.tp.Topic), kgo.DisableAutoCommit())
	testkafka.Eventually(s.t, func() error {
		if snapshot, err := s.Snapshot(s.t.Context()); err != nil || len(snapshot.Owners) == 0 {
			return errors.Join(err, errors.New("the member has no partition"))
		}
		return nil
	})
	return member
}

func (s *scene) plan(change group.Change) *group.Plan {
	s.t.Helper()
	plan, err := s.Plan(s.t.Context(), change)
	if err != nil {
		s.t.Fatal(err)
	}
	return plan
}

// start applies a plan in the background.
func (s *scene) start(ctx context.Context, plan *group.Plan, timeout time.Duration) <-chan error {
	done := make(chan error, 1)
	go func() { done <- s.Apply(ctx, plan, timeout, func(int) {}) }()
	return done
}

func (s *scene) standing() requests.Request {
	s.t.Helper()
	standing, err := requests.Read(s.t.Context(), s.cluster, s.name, []group.TP{s.tp})
	if err != nil {
		s.t.Fatal(err)
	}
	return standing[s.tp]
}

func (s *scene) awaitSeekRequest() {
	s.t.Helper()
	testkafka.Eventually(s.t, func() error {
		if !s.standing().Seek {
			return errors.New("no seek is requested")
		}
		return nil
	})
}

func (s *scene) state() offsets.State {
	commit := s.kafka.Committed(s.name, s.tp.Topic)[0]
	state, _ := offsets.Decode(commit.At, commit.Metadata)
	return state
}

func seek(t *testing.T, to string) group.Change {
	t.Helper()
	target, err := group.ParseTarget(to, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return group.Change{Seek: target}
}

func TestAPauseKeepsWhatIsFinishedAndASeekDiscardsIt(t *testing.T) {
	t.Parallel()
	marks := []offsets.Range{{From: 6, To: 9}}
	s := newScene(t, testkafka.Start(t), offsets.State{Base: 4, Marks: marks}.Encode(offsets.DefaultLimit))
	if err := <-s.start(t.Context(), s.plan(group.Change{Paused: true}), testkafka.Patience); err != nil || !s.state().Paused || !slices.Equal(s.state().Marks, marks) {
		t.Fatalf("after the pause: %+v, %v", s.state(), err)
	}
	if err := <-s.start(t.Context(), s.plan(seek(t, "4")), testkafka.Patience); err != nil || !s.state().Paused || len(s.state().Marks) > 0 {
		t.Fatalf("after the seek: %+v, %v", s.state(), err)
	}
	if left := s.standing(); left.Seek || !left.Paused {
		t.Errorf("after a reset by Kafka's tool, a member would follow %+v", left)
	}
}

// A member that took the commit for an earlier topic's would start at the beginning.
func TestASeekOfAStoppedGroupIsNotTiedToTheTopicOfTheLastCommit(t *testing.T) {
	t.Parallel()
	s := newScene(t, testkafka.Start(t), offsets.State{Base: 4, Topic: 0xfeedbeef}.Encode(offsets.DefaultLimit))
	if err := <-s.start(t.Context(), s.plan(seek(t, "7")), testkafka.Patience); err != nil || s.state().Base != 7 || s.state().Topic == 0xfeedbeef {
		t.Errorf("got %+v, %v", s.state(), err)
	}
}

// limitMetadata stands for the broker's offset.metadata.max.bytes.
func (s *scene) limitMetadata(limit int) {
	s.kafka.Fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.OffsetMetadataTooLarge, Count: -1,
		When: func(r kmsg.Request) bool {
			metadata := r.(*kmsg.OffsetCommitRequest).Topics[0].Partitions[0].Metadata
			return metadata != nil && len(*metadata) > limit
		},
	})
}

func TestAPauseFitsItsCommitToTheBrokersLimit(t *testing.T) {
	t.Parallel()
	const limit = 256
	full := offsets.State{Base: 4}
	for offset := int64(5); offset < 5000; offset += 2 {
		full.Marks = append(full.Marks, offsets.Range{From: offset, To: offset + 1})
	}
	s := newScene(t, testkafka.StartFake(t), full.Encode(limit))
	s.limitMetadata(limit)
	before := s.state().Marks
	if err := <-s.start(t.Context(), s.plan(group.Change{Paused: true}), testkafka.Patience); err != nil {
		t.Fatal(err)
	}
	// The request's id takes the place of the highest marks.
	after := s.state()
	if kept := len(after.Marks); !after.Paused || after.Base != 4 || kept < len(before)*9/10 || !slices.Equal(after.Marks, before[:kept]) {
		t.Errorf("of %d marks, the pause left %+v", len(before), after)
	}
}

func TestASeekThatNoCommitCanRecordMovesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, testkafka.StartFake(t), "")
	s.limitMetadata(10)
	err := <-s.start(t.Context(), s.plan(seek(t, "7")), time.Hour)
	if err == nil || !strings.Contains(err.Error(), "offset.metadata.max.bytes") || s.state().Base != 4 {
		t.Errorf("got %+v, %v", s.state(), err)
	}
}

func TestAPendingSeekOutlastsAPauseAndTheGroupsStopping(t *testing.T) {
	t.Parallel()
	s := newScene(t, testkafka.Start(t), "")
	member := s.join("pushka")
	// The command that asked for this seek was killed, so nobody but the pause can carry it out.
	s.kafka.Commit(requests.Companion(s.name), s.tp.Topic, 0, 1, fmt.Sprintf("pushka-request1 id=5 paused=false seek=true expires=%d", time.Now().Add(time.Hour).UnixMilli()))
	if err := <-s.start(t.Context(), s.plan(group.Change{Paused: true}), time.Second); err == nil || s.standing().ID != 5 {
		t.Fatalf("a pause that gave up left %+v, %v", s.standing(), err)
	}
	paused := s.start(t.Context(), s.plan(group.Change{Paused: true}), testkafka.Patience)
	member.Close()
	if err := <-paused; err != nil || s.state().Base != 1 || !s.state().Paused {
		t.Errorf("got %+v, %v", s.state(), err)
	}
}

func TestASeekFollowsAGroupThatStartsAndStopsAfterThePlan(t *testing.T) {
	t.Parallel()
	s := newScene(t, testkafka.Start(t), "")
	plan := s.plan(seek(t, "latest"))
	member := s.join("pushka")
	done := s.start(t.Context(), plan, testkafka.Patience)
	s.awaitSeekRequest()
	member.Close()
	if err := <-done; err != nil || s.state().Base != 10 || s.standing().Seek {
		t.Errorf("got %+v and the request %+v, %v", s.state(), s.standing(), err)
	}
}

func TestARequestThatIsGivenUpCannotFireLater(t *testing.T) {
	t.Parallel()
	s := newScene(t, testkafka.Start(t), "")
	s.join("pushka")
	ctx, interrupt := context.WithCancel(t.Context())
	done := s.start(ctx, s.plan(seek(t, "earliest")), time.Hour)
	s.awaitSeekRequest()
	interrupt()
	if err := <-done; err == nil || !strings.Contains(err.Error(), s.tp.String()) || s.standing().ID != 0 {
		t.Errorf("an interrupted seek left %+v, %v", s.standing(), err)
	}
	if err := <-s.start(t.Context(), s.plan(seek(t, "earliest")), time.Second); err == nil || s.standing().ID != 0 || s.state().Base != 4 {
		t.Errorf("a seek that timed out left %+v, %v", s.standing(), err)
	}
}

func TestARequestThatIsFollowedAsItIsWithdrawnCountsAsFollowed(t *testing.T) {
	t.Parallel()
	s := newScene(t, testkafka.StartFake(t), "")
	member := s.join("pushka")
	ctx, interrupt := context.WithCancel(t.Context())
	done := s.start(ctx, s.plan(seek(t, "earliest")), time.Hour)
	s.awaitSeekRequest()
	followed := offsets.State{Request: s.standing().ID}.Encode(offsets.DefaultLimit)
	// The withdrawal is held up until the member's commit is in, which the command has then just missed.
	withdrawing, committed := make(chan struct{}), make(chan struct{})
	var once atomic.Bool
	s.kafka.Fake.ControlKey(int16(kmsg.OffsetCommit), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if r.(*kmsg.OffsetCommitRequest).Group == requests.Companion(s.name) && ctx.Err() != nil && !once.Swap(true) {
			close(withdrawing)
			s.kafka.Fake.SleepControl(func() { <-committed })
		}
		return nil, nil, false
	})
	interrupt()
	<-withdrawing
	member.Close()
	s.kafka.Commit(s.name, s.tp.Topic, 0, 0, followed)
	close(committed)
	if err := <-done; err != nil {
		t.Errorf("the member followed, but got %v", err)
	}
}

func TestOtherKindsOfMemberAreNamed(t *testing.T) {
	t.Parallel()
	s := newScene(t, testkafka.Start(t), "")
	s.join("billing-java")
	if _, err := s.Plan(t.Context(), group.Change{Paused: true}); err == nil || !strings.Contains(err.Error(), "billing-java") {
		t.Errorf("got %v", err)
	}
}

func TestWithoutTheCompanionGroupOnlyAStoppedGroupCanBeChanged(t *testing.T) {
	t.Parallel()
	s := newScene(t, testkafka.StartFake(t), "")
	s.kafka.Fake.ControlKey(int16(kmsg.OffsetFetch), func(r kmsg.Request) (kmsg.Response, error, bool) {
		s.kafka.Fake.KeepControl()
		req, companion := r.(*kmsg.OffsetFetchRequest), requests.Companion(s.name)
		resp := req.ResponseKind().(*kmsg.OffsetFetchResponse)
		resp.ErrorCode = kerr.GroupAuthorizationFailed.Code
		resp.Groups = []kmsg.OffsetFetchResponseGroup{{Group: companion, ErrorCode: resp.ErrorCode}}
		return resp, nil, req.Group == companion || len(req.Groups) > 0 && req.Groups[0].Group == companion
	})
	if err := <-s.start(t.Context(), s.plan(seek(t, "2")), testkafka.Patience); err != nil || s.state().Base != 2 {
		t.Fatalf("the stopped group is at %+v, %v", s.state(), err)
	}
	s.join("pushka")
	if err := <-s.start(t.Context(), s.plan(seek(t, "0")), time.Hour); !errors.Is(err, requests.ErrForbidden) || !strings.Contains(err.Error(), "nothing was changed") {
		t.Errorf("got %v", err)
	}
}

func TestParseTargetRefusesWhatIsAmbiguous(t *testing.T) {
	for _, to := range []string{"", "-5", "1.5", "last", "0=5", "a/0=", "a/0=-1", "a/-1=1", "/0=1", "a/0=1,", "a/0=1,a/0=2", "9223372036854775808"} {
		if target, err := group.ParseTarget(to, time.Now()); err == nil {
			t.Errorf("%q gave %+v", to, target)
		}
	}
}

func FuzzALabelReadsBackAsWritten(f *testing.F) {
	f.Add("orders/3")
	f.Add("a/0=1,b/2=3")
	f.Fuzz(func(t *testing.T, s string) {
		if target, err := group.ParseTarget(s, time.Now()); (target == nil) == (err == nil) {
			t.Errorf("%q gave %v, %v", s, target, err)
		}
		if tp, err := group.ParseLabel(s); err == nil && tp.Topic != "" {
			if again, _ := group.ParseLabel(tp.String()); again != tp || tp.Partition < 0 {
				t.Errorf("%q gave %+v", s, tp)
			}
		}
	})
}
