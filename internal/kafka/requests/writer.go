package requests

import (
	"context"
	"errors"
	"fmt"

	"github.com/pushka-sidecar/pushka/internal/kafka/grouplock"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Writer is one command's turn to change a group. Kafka cannot make a commit depend on the one before it, so
// two commands at once would overwrite each other's work. A writer therefore locks the companion group.
type Writer struct {
	*grouplock.Lock
	group string
}

// NewWriter waits until no other command is changing the group. topic is any that the group reads.
// Release must follow.
func NewWriter(ctx context.Context, c *kafkaclient.Cluster, group, topic string) (*Writer, error) {
	lock, err := grouplock.Acquire(ctx, c, Companion(group), topic)
	if errors.Is(err, grouplock.ErrHeld) {
		return nil, fmt.Errorf("another command is still changing group %q, as a member of group %q; try again when it has ended", group, Companion(group))
	} else if err != nil {
		return nil, explain(err, group)
	}
	return &Writer{lock, group}, nil
}

// Write replaces the requests for some partitions. A request whose ID is zero asks for nothing.
func (w *Writer) Write(ctx context.Context, requests map[record.TopicPartition]Request) error {
	if len(requests) == 0 {
		return nil
	}
	commits := make(map[record.TopicPartition]kafkaclient.Commit, len(requests))
	for tp, r := range requests {
		commits[tp] = encode(r)
	}
	return explain(w.Commit(ctx, commits), w.group)
}
