package dlq

import (
	"context"

	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Commit is what a group has committed for a source partition, as far as its dead letters depend on it.
type Commit struct {
	Holds []holds.Stored
	// Covers reports whether the record with this offset and key is finished. None is from End on.
	Covers func(offset int64, key []byte) bool
	End    int64
}

// CommitReader reads all of a group's commits.
type CommitReader func(ctx context.Context) (map[record.TopicPartition]Commit, error)

// committed is one reading of the commits. A nil one knows of none.
type committed struct {
	partitions map[record.TopicPartition]Commit
	holds      map[record.HoldID]*holds.Stored
}

func (q *Queue) readCommits(ctx context.Context) (*committed, error) {
	partitions, err := q.commits(ctx)
	if err != nil {
		return nil, err
	}
	c := &committed{partitions, map[record.HoldID]*holds.Stored{}}
	for _, commit := range partitions {
		for i := range commit.Holds {
			c.holds[commit.Holds[i].ID] = &commit.Holds[i]
		}
	}
	return c, nil
}

func (c *committed) hold(id record.HoldID) *holds.Stored {
	if c == nil {
		return nil
	}
	return c.holds[id]
}
