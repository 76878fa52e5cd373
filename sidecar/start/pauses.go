package start

import (
	"maps"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// Pauses remembers which partitions were paused when a member last had them. Kafka deletes a topic's
// commits with the topic, so nothing else keeps a recreated topic paused. The zero value is ready for use.
type Pauses struct {
	paused map[record.TopicPartition]bool
}

// Remember notes how a partition was left.
func (p *Pauses) Remember(tp record.TopicPartition, paused bool) {
	if p.paused == nil {
		p.paused = map[record.TopicPartition]bool{}
	}
	p.paused[tp] = paused
}

// Apply pauses the remembered partitions that have lost their commits, and all of a topic's if every
// remembered one was paused. It forgets those that have a commit, which knows better.
func (p *Pauses) Apply(starts Starts) {
	maps.DeleteFunc(p.paused, func(tp record.TopicPartition, _ bool) bool {
		s, exists := starts[tp]
		return exists && s.HasCommit()
	})
	running, known := map[string]bool{}, map[string]bool{}
	for tp, paused := range p.paused {
		known[tp.Topic], running[tp.Topic] = true, running[tp.Topic] || !paused
	}
	for tp, s := range starts {
		if !s.HasCommit() && (p.paused[tp] || known[tp.Topic] && !running[tp.Topic]) {
			s.Stored.Paused = true
			starts[tp] = s
		}
	}
}
