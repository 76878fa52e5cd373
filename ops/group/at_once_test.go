package group_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/ops/group"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestACommandThatNeverGetsItsTurnSaysSoAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t, testkafka.Start(t), "")
	other, err := requests.NewWriter(t.Context(), s.cluster, s.name, s.tp.Topic)
	if err != nil {
		t.Fatal(err)
	}
	defer other.Release()
	err = <-s.start(t.Context(), s.plan(seek(t, "7")), 2*time.Second)
	if err == nil || !strings.Contains(err.Error(), "nothing was changed: another command") || s.state().Base != 4 {
		t.Errorf("got %+v, %v", s.state(), err)
	}
}

func TestALaterRequestIsNotTakenForOurOwn(t *testing.T) {
	t.Parallel()
	s := newScene(t, testkafka.Start(t), "")
	member := s.join("pushka")
	done := s.start(t.Context(), s.plan(seek(t, "earliest")), testkafka.Patience)
	s.awaitSeekRequest()
	s.commitAs(member, offsets.State{Base: 4, Request: s.standing().ID + 1, Paused: true})
	if err := <-done; err == nil || !strings.Contains(err.Error(), "another command changed the group") {
		t.Errorf("got %v", err)
	}
}

func TestWithoutTheLockAnOverwrittenChangeIsReported(t *testing.T) {
	t.Parallel()
	s := newScene(t, testkafka.StartFake(t), "")
	s.kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, TopLevel: true, Err: kerr.GroupAuthorizationFailed, Count: -1})
	sought := s.start(t.Context(), s.plan(seek(t, "7")), testkafka.Patience)
	paused := s.start(t.Context(), s.plan(group.Change{Paused: true}), testkafka.Patience)
	seekErr, pauseErr := <-sought, <-paused
	if state := s.state(); seekErr == nil && state.Base != 7 || pauseErr == nil && !state.Paused || seekErr != nil && pauseErr != nil {
		t.Errorf("the seek got %v and the pause %v, which left %+v", seekErr, pauseErr, state)
	}
}

// commitAs commits for the scene's partition as its owner.
func (s *scene) commitAs(member *kgo.Client, state offsets.State) {
	s.t.Helper()
	commit := kmsg.NewPtrOffsetCommitRequest()
	commit.Group = s.name
	commit.MemberID, commit.Generation = member.GroupMetadata()
	topics, err := s.kafka.Admin.ListTopics(s.t.Context(), s.tp.Topic)
	if err != nil {
		s.t.Fatal(err)
	}
	commit.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: s.tp.Topic, TopicID: topics[s.tp.Topic].ID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{
		{Offset: state.Base, LeaderEpoch: -1, Metadata: new(state.Encode(offsets.DefaultLimit))},
	}}}
	if _, err := commit.RequestWith(s.t.Context(), member); err != nil {
		s.t.Fatal(err)
	}
}
