package sidecar

import (
	"slices"
	"testing"
	"time"
)

// readFirstOpen plays a minute of a client that always serves the first partition that is not paused and
// whose broker is up. It returns the number of its steps that each partition got.
func readFirstOpen(parts []*partition, down int) []int {
	const step = 10 * time.Millisecond
	got := make([]int, len(parts))
	var now, last time.Time
	for range time.Minute / step {
		now = now.Add(step)
		for i, p := range parts {
			if !p.flow.turn.over && i != down && p.end.Load() > 0 {
				p.flow.turn.took(1<<20, now)
				got[i], last = got[i]+1, now
				break
			}
		}
		takeTurns(parts, testBuffer, now, now.Sub(last))
	}
	return got
}

func withBacklog(n int) []*partition {
	parts := emptyPartitions(n)
	for _, p := range parts {
		p.end.Store(1 << 40)
	}
	return parts
}

func TestEveryPartitionWithABacklogGetsAFairTurn(t *testing.T) {
	if got := readFirstOpen(withBacklog(4), -1); slices.Min(got) < slices.Max(got)*9/10 {
		t.Errorf("the partitions got %v", got)
	}
}

func TestNoTurnIsKeptForAPartitionThatHasNothingToGive(t *testing.T) {
	parts := withBacklog(3)
	parts[2].end.Store(0)
	if got := readFirstOpen(parts, 1); got[0] < 5950 {
		t.Errorf("the only partition with records got %d of 6000 steps", got[0])
	}
}
