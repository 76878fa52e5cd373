package group

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// Change is what an operator asks of a group.
type Change struct {
	// Seek is nil for a pause or a resume, which Paused then tells apart. A seek leaves a pause as it is.
	Seek   *Target
	Paused bool
	// Only, if not empty, narrows the change to some partitions. An empty topic stands for the
	// group's only one.
	Only []TP
}

// Plan is a change that has been checked and worked out, but not made.
type Plan struct {
	Group string `json:"group"`
	// Members is zero for a stopped group.
	Members int    `json:"members"`
	Steps   []Step `json:"partitions"`
	// Undo is the target that takes a seek back.
	Undo string `json:"undo,omitempty"`

	topics []kafkaclient.Topic
}

// Step is a plan's part for one partition.
type Step struct {
	TP
	// From is the committed offset when the plan was made; To is nil unless the plan is a seek.
	From int64  `json:"from"`
	To   *int64 `json:"to,omitempty"`
	// Paused is how the plan leaves the partition.
	Paused bool `json:"paused"`
	// Followed is set by Apply.
	Followed bool `json:"followed"`
}

// shownBy reports whether a commit is as the step leaves it.
func (s *Step) shownBy(state offsets.State) bool {
	if s.To != nil {
		return state.Base == *s.To
	}
	return state.Paused == s.Paused
}

// Plan changes nothing.
func (g *Group) Plan(ctx context.Context, change Change) (*Plan, error) {
	s, err := g.open(ctx)
	if err != nil {
		return nil, err
	}
	if s.foreign() {
		return nil, fmt.Errorf("the members of group %q (such as %s) are not Pushka sidecars, and would not follow; a seek works once they are stopped", g.sub.Group, memberName(s.Members[0]))
	}
	// A settled group may keep offsets on topics that it no longer reads, where nobody would follow.
	topics, err := g.describe(ctx, s.topics(!s.settled()))
	if err != nil {
		return nil, err
	}
	starts, partitions, err := g.starts(ctx, topics)
	if err != nil {
		return nil, err
	}
	partitions, err = g.scope(s, partitions, change)
	if err != nil {
		return nil, err
	}
	first, err := g.cluster.Earliest(ctx, partitions)
	if err != nil {
		return nil, err
	}
	var to map[TP]int64
	if change.Seek != nil {
		if to, err = g.resolve(ctx, change.Seek, partitions, first); err != nil {
			return nil, err
		}
	}
	plan := &Plan{Group: g.sub.Group, Members: len(s.Members), topics: topics}
	var undo []string
	for _, tp := range partitions {
		// With no commit, or one that retention has passed, a member would begin at the oldest record.
		state := starts[tp].Stored
		step := Step{TP: tp, From: max(state.Base, first[tp]), Paused: change.Paused}
		if change.Seek != nil {
			step.To, step.Paused = new(to[tp]), state.Paused
			undo = append(undo, fmt.Sprintf("%s=%d", tp, step.From))
		}
		plan.Steps = append(plan.Steps, step)
	}
	plan.Undo = strings.Join(undo, ",")
	return plan, nil
}

// scope returns those of the group's partitions that a change is for.
func (g *Group) scope(s *Snapshot, all []TP, change Change) (partitions []TP, err error) {
	if len(all) == 0 {
		return nil, fmt.Errorf("group %q reads no topic yet that this command could act on", g.sub.Group)
	}
	if partitions, err = pick(all, change.Only); err != nil {
		return nil, err
	}
	if change.Seek != nil {
		if partitions, err = pick(partitions, slices.SortedFunc(maps.Keys(change.Seek.each), compare)); err != nil {
			return nil, err
		}
	}
	known := s.topics(true)
	for _, tp := range partitions {
		if !slices.Contains(known, tp.Topic) {
			return nil, fmt.Errorf("group %q has no offsets on topic %q and does not read it; name the topics that it reads with --topic", g.sub.Group, tp.Topic)
		}
	}
	return partitions, nil
}

// pick returns those of the sorted partitions that are wanted, or all if none is named.
func pick(partitions, wanted []TP) ([]TP, error) {
	if len(wanted) == 0 {
		return partitions, nil
	}
	first, last := partitions[0], partitions[len(partitions)-1]
	var picked []TP
	for _, tp := range wanted {
		if tp.Topic == "" && first.Topic != last.Topic {
			return nil, fmt.Errorf("the group reads several topics; write partition %d like %s/%[1]d", tp.Partition, first.Topic)
		}
		if tp.Topic == "" {
			tp.Topic = first.Topic
		}
		if _, found := slices.BinarySearchFunc(partitions, tp, compare); !found {
			return nil, fmt.Errorf("there is no partition %s among those to act on, which run from %s to %s", tp, first, last)
		}
		picked = append(picked, tp)
	}
	slices.SortFunc(picked, compare)
	return slices.Compact(picked), nil
}
