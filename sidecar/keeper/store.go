package keeper

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/dlq"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/statetopic"
)

// Holding returns the holds that a partition's commits have, and the way to store more.
func Holding(p *membership.Partition) dispatcher.Holding {
	return dispatcher.Holding{Name: p.Name, Store: store{p}, Inherited: Holds(p.From.State)}
}

// Keep goes on with a partition's holds, and lets its dead letters begin more.
func (k *Keeper) Keep(p *membership.Partition, lanes *dispatcher.Partition) {
	with := Holding(p)
	if open := slices.DeleteFunc(slices.Clone(with.Inherited), func(h holds.Stored) bool { return h.Closed }); len(open) > 0 {
		k.Log.Warn("the partition has held keys; pushka status gives their reasons", "partition", p.Name.String(), "keys", len(open))
	}
	k.Dispatcher.Holds(func(s *dispatcher.Scheduler, now time.Time) { s.Hold(now, lanes, with, rand.Uint64()) }) //nolint:gosec // Ids need only differ.
}

// Holds returns those that a commit has.
func Holds(state offsets.State) (list []holds.Stored) {
	for _, e := range state.Entries {
		if h, ok := holds.Decode(e.Key, e.Value); ok {
			list = append(list, h)
		}
	}
	return list
}

// store keeps each hold as one of the commits' entries.
type store struct{ *membership.Partition }

func (s store) SetHolds(list []holds.Stored) {
	entries := make([]offsets.Entry, len(list))
	for i := range list {
		entries[i].Key, entries[i].Value = list[i].Encode()
	}
	slices.SortFunc(entries, func(a, b offsets.Entry) int { return cmp.Compare(a.Key, b.Key) })
	s.SetEntries(entries)
}

func (s store) HoldsStored() bool                    { return s.EntriesStored() }
func (s store) Covers(offset int64, key []byte) bool { return s.From.Covers(offset, key) }

// Commits returns the way in which a command reads a group's holds.
func Commits(cluster *kafkaclient.Cluster, group string) dlq.CommitReader {
	return func(ctx context.Context) (map[record.TopicPartition]dlq.Commit, error) {
		stored, err := cluster.Committed(ctx, group, nil)
		if err != nil {
			return nil, err
		}
		states := map[record.TopicPartition]offsets.State{}
		for name, commit := range stored {
			states[name], _ = offsets.Decode(commit.Offset, commit.Metadata)
		}
		for name, err := range statetopic.Complete(ctx, cluster, group, states) {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		commits := map[record.TopicPartition]dlq.Commit{}
		for name, state := range states {
			commits[name] = dlq.Commit{Holds: Holds(state), Covers: state.Covers, End: state.End()}
		}
		return commits, nil
	}
}
