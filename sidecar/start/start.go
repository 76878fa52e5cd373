// Package start decides where a group begins on each partition. The sidecar and the commands check, lag,
// seek and pause all ask it, so they cannot disagree.
package start

import (
	"context"
	"errors"
	"slices"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// Reason says what a partition's start rests on.
type Reason int

const (
	// Committed goes on from the group's commit.
	Committed Reason = iota
	// Copied goes on from the offset of a commit that was copied from another cluster.
	Copied
	// Recreated starts at the beginning, because the commit is of an earlier topic with the same name.
	Recreated
	// Added starts at the beginning, because the group has commits only on the topic's other partitions.
	Added
	// NewTopic starts where the start setting says, because the group has no commit on the topic.
	NewTopic
)

// Start is where a group begins on one partition.
type Start struct {
	// Stored is the position before Request is followed.
	Stored Position
	Reason Reason
	// Commit is the group's, if it has one.
	Commit kafkaclient.Commit
	// Request is the operator's request that stands for the partition, if any.
	Request requests.Request
}

// Position is where delivery begins: a request that stands is followed before the first record.
func (s Start) Position() Position { return s.Stored.Follow(s.Request) }

// HasCommit reports whether the group has a commit on the partition.
func (s Start) HasCommit() bool { return s.Reason != Added && s.Reason != NewTopic }

// Starts has a start for each partition that exists.
type Starts map[record.TopicPartition]Start

// Read returns the starts on all the topics that a group reads. A partition without a commit is at
// offset zero until Locate is called for its topic. Without access to the requests, it assumes that there are none.
func Read(ctx context.Context, c *kafkaclient.Cluster, group string, topics []kafkaclient.Topic) (Starts, error) {
	partitions := []record.TopicPartition{}
	for _, topic := range topics {
		partitions = append(partitions, topic.List()...)
	}
	commits, err := c.Committed(ctx, group, partitions)
	if err != nil {
		return nil, err
	}
	standing, err := requests.Read(ctx, c, group, partitions)
	if err != nil && !errors.Is(err, requests.ErrForbidden) {
		return nil, err
	}
	facts := Group{Commits: commits, Requests: standing}
	starts := facts.Decide(topics)
	if !slices.ContainsFunc(partitions, func(tp record.TopicPartition) bool { return starts[tp].Reason == Recreated }) {
		return starts, nil
	}
	description, err := c.Group(ctx, group)
	if err != nil {
		return nil, err
	}
	facts.NeverJoined = kafkaclient.NeverJoined(description)
	return facts.Decide(topics), nil
}

// Group is what Kafka holds about a group.
type Group struct {
	Commits  map[record.TopicPartition]kafkaclient.Commit
	Requests map[record.TopicPartition]requests.Request
	// NeverJoined says that the group has had no member on this cluster.
	NeverJoined bool
}

// Decide is Read for a caller that has asked Kafka already.
func (g Group) Decide(topics []kafkaclient.Topic) Starts {
	starts := Starts{}
	var inGroup pauses
	inTopic := make([]pauses, len(topics))
	for i, topic := range topics {
		for _, tp := range topic.List() {
			if commit, ok := g.Commits[tp]; ok {
				s := g.fromCommit(topic, commit)
				s.Request = g.Requests[tp]
				starts[tp] = s
				inGroup.count(s)
				inTopic[i].count(s)
			}
		}
	}
	// A partition that appears among paused ones is paused too, and so is a topic that appears in a paused group.
	for i, topic := range topics {
		s := Start{Stored: At(0), Reason: Added}
		s.Stored.Topic, s.Stored.Paused = topic.Fingerprint(), inTopic[i].all()
		if inTopic[i].partitions == 0 {
			s.Reason, s.Stored.Paused = NewTopic, inGroup.all()
		}
		for _, tp := range topic.List() {
			if _, ok := g.Commits[tp]; !ok {
				s.Request = g.Requests[tp]
				starts[tp] = s
			}
		}
	}
	return starts
}

// pauses counts partitions, and the paused ones among them.
type pauses struct{ partitions, paused int }

func (p *pauses) count(s Start) {
	p.partitions++
	if s.Position().Paused {
		p.paused++
	}
}

func (p *pauses) all() bool { return p.partitions > 0 && p.paused == p.partitions }

// fromCommit reads a commit, which may have been made on a topic with another id.
//
// Kafka deletes a topic's commits with it. So such a commit either came from a member just after the topic
// was recreated, or was copied from another cluster. It is a copy if the group has had no member here, or
// if it has no leader epoch: a member commits that of the records it read, and MirrorMaker leaves it out.
func (g Group) fromCommit(topic kafkaclient.Topic, commit kafkaclient.Commit) Start {
	state, _ := offsets.Decode(commit.Offset, commit.Metadata)
	s := Start{Stored: Position{State: state, LeaderEpoch: commit.Epoch}, Commit: commit}
	switch {
	case !topic.Replaces(state.Topic):
	case g.NeverJoined || commit.Epoch < 0:
		// Only the committed offset was translated, so the marks above it may name other records here.
		s.Reason, s.Stored = Copied, s.Stored.MovedTo(commit.Offset)
	default:
		s.Reason, s.Stored = Recreated, s.Stored.MovedTo(0)
	}
	s.Stored.Topic = topic.Fingerprint()
	return s
}

// Uncommitted returns the partitions of a topic on which the group has no commit.
func (s Starts) Uncommitted(topic kafkaclient.Topic) (partitions []record.TopicPartition) {
	for _, tp := range topic.List() {
		if !s[tp].HasCommit() {
			partitions = append(partitions, tp)
		}
	}
	return partitions
}

// Unsettled returns the commits to make before the group is joined: for partitions that have none, and in
// place of copied ones, which may no longer be known as copies once it has had a member. Locate must precede it.
func (s Starts) Unsettled() map[record.TopicPartition]kafkaclient.Commit {
	commits := map[record.TopicPartition]kafkaclient.Commit{}
	for tp, from := range s {
		if !from.HasCommit() || from.Reason == Copied {
			commits[tp] = from.Stored.Commit(offsets.DefaultLimit)
		}
	}
	return commits
}

// Locate finds the offsets of a topic's partitions that have no commit.
func (s Starts) Locate(ctx context.Context, c *kafkaclient.Cluster, topic kafkaclient.Topic, setting config.Start) (err error) {
	missing := s.Uncommitted(topic)
	var found map[record.TopicPartition]int64
	switch newTopic := len(missing) == topic.Partitions; {
	case newTopic && setting.Latest:
		found, err = c.Latest(ctx, missing)
	case newTopic && !setting.Time.IsZero():
		found, err = c.At(ctx, missing, setting.Time)
	default:
		found, err = c.Earliest(ctx, missing)
	}
	for tp, offset := range found {
		located := s[tp]
		located.Stored.Base = offset
		s[tp] = located
	}
	return err
}

// Within returns the offset that is read first, in a log that runs from first to end. A consumer whose
// position is outside the log goes on from the oldest record.
func (p Position) Within(first, end int64) int64 {
	if p.Base < first || p.Base > end {
		return first
	}
	return p.Base
}
