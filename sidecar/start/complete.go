package start

import (
	"context"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/statetopic"
)

// Complete takes in what these partitions' commits keep in the state topic, and returns the reason for each
// that has to do without. It must precede delivery. A position that is only shown, or committed again, needs none of it.
func (s Starts) Complete(ctx context.Context, c *kafkaclient.Cluster, group string, partitions []record.TopicPartition) map[record.TopicPartition]error {
	states := map[record.TopicPartition]offsets.State{}
	for _, tp := range partitions {
		if from, exists := s[tp]; exists {
			states[tp] = from.Stored.State
		}
	}
	failures := statetopic.Complete(ctx, c, group, states)
	for tp, state := range states {
		from := s[tp]
		from.Stored.State = state
		s[tp] = from
	}
	return failures
}
