package harness

import (
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/statetopic"
	"github.com/pushka-sidecar/pushka/test/clienttest"
)

// MayOverflow comes before a test takes the state topic away. From then on, the history excuses the repeats
// that follow a commit whose metadata is full.
func (s *Scene) MayOverflow() { s.mayOverflow.Store(true) }

// complete reads what a commit points at as a sidecar does, from a cluster that needs no credentials.
func (s *Scene) complete(partition int32, state offsets.State) offsets.State {
	s.t.Helper()
	if !state.Outside.Set() {
		return state
	}
	if s.cluster == nil {
		s.cluster, _ = clienttest.Open(s.t, config.Kafka{Brokers: s.Kafka.Brokers})
	}
	name := record.TopicPartition{Topic: s.Topic, Partition: partition}
	states := map[record.TopicPartition]offsets.State{name: state}
	if err := statetopic.Complete(s.t.Context(), s.cluster, s.Group, states)[name]; err != nil && !s.mayOverflow.Load() {
		s.t.Errorf("the commit of %s: %v", name, err)
	}
	return states[name]
}
