package harness

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/test/promise"
)

// poll runs look ten times a second until the test ends.
func (s *Scene) poll(look func(context.Context)) {
	var watcher sync.WaitGroup
	watcher.Go(func() {
		ctx := s.t.Context()
		for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; {
			look(ctx)
			select {
			case <-tick:
			case <-ctx.Done():
			}
		}
	})
	s.t.Cleanup(watcher.Wait)
}

// A storeWatcher samples what the broker holds for a scene: the group's commits, and how far its dead letters go.
// While a broker is away there is nothing to see.
type storeWatcher struct {
	scene   *Scene
	commits map[int32]kadm.Offset
	// overflowed has the partitions on which some commit was full.
	overflowed map[int32]bool
	// sampledAt is the moment of the last sample of the dead-letter topic.
	sampledAt promise.Moment

	mu sync.Mutex
	// ends has, for each partition of the dead-letter topic, every end that it was seen to have.
	ends map[int32][]end
}

// An end says that a partition had no record at offset, or beyond, at a moment.
type end struct {
	offset int64
	at     promise.Moment
}

func (w *storeWatcher) look(ctx context.Context) {
	s := w.scene
	commits, _ := s.Kafka.TryCommitted(ctx, s.Group, s.Topic)
	for partition, commit := range commits {
		if commit != w.commits[partition] {
			w.commits[partition] = commit
			read := readCommit(commit)
			// A new owner never learns what one commit left out, however short its own commits are.
			w.overflowed[partition] = w.overflowed[partition] || read.Partial
			read.Partial = w.overflowed[partition] && s.mayOverflow.Load()
			s.History.Committed(promise.Partition{Topic: s.Topic, Index: partition}, read)
		}
	}
	// The ends are asked for after the commits, so a letter that lies beyond them was written after those too.
	now := s.History.Now()
	if now == w.sampledAt {
		return
	}
	if ends, err := s.Kafka.TryEnds(ctx, s.DLQTopic); err == nil {
		w.sampledAt = now
		w.noteEnds(ends, now)
	}
}

func (w *storeWatcher) noteEnds(ends map[int32]int64, at promise.Moment) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for partition, offset := range ends {
		seen := w.ends[partition]
		if n := len(seen); n > 0 && seen[n-1].offset == offset {
			seen = seen[:n-1]
		}
		w.ends[partition] = append(seen, end{offset, at})
	}
}

// lastWithout returns the last moment at which the dead-letter topic was seen to lack a letter.
func (w *storeWatcher) lastWithout(letter *kgo.Record) promise.Moment {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range slices.Backward(w.ends[letter.Partition]) {
		if e.offset <= letter.Offset {
			return e.at
		}
	}
	return 0
}

// readCommit keeps only the lowest marks, to bound the history of a long run.
func readCommit(stored kadm.Offset) promise.Commit {
	const maxMarks, nearlyFull = 500, offsets.DefaultLimit * 9 / 10
	state, _ := offsets.Decode(stored.At, stored.Metadata)
	commit := promise.Commit{Offset: stored.At, Partial: len(stored.Metadata) > nearlyFull, Waiting: map[uint32]int64{}}
	for _, k := range state.Waiting {
		commit.Waiting[k.Fingerprint] = k.From
	}
	for _, marks := range state.Marks {
		for offset := marks.From; offset < marks.To && len(commit.Marks) < maxMarks; offset++ {
			commit.Marks = append(commit.Marks, offset)
		}
	}
	return commit
}
