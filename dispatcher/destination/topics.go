package destination

import "github.com/pushka-sidecar/pushka/dispatcher/internal/queue"

// mostWrites bounds the writes under way to one topic, each of which holds a goroutine and a copy of its record.
const mostWrites = 1024

// Topics queues the records that are to be written to topics. Each topic has its own slots, so one that takes no
// writes holds up no other. The zero value is ready for use.
type Topics[T any] struct {
	// topics has one entry for the dead letters and one for each rule's topic, at most.
	topics []*topic[T]
}

type topic[T any] struct {
	name    string
	queued  queue.Queue[T]
	writing int
}

func (s *Topics[T]) named(name string) *topic[T] {
	for _, t := range s.topics {
		if t.name == name {
			return t
		}
	}
	t := &topic[T]{name: name}
	s.topics = append(s.topics, t)
	return t
}

// Add queues a record. The lowest seq is the oldest.
func (s *Topics[T]) Add(name string, seq int64, record T) { s.named(name).queued.Push(seq, record) }

// Next returns a record whose write may begin. The caller must End it.
func (s *Topics[T]) Next() (record T, ok bool) {
	for _, t := range s.topics {
		if len(t.queued) > 0 && t.writing < mostWrites {
			t.writing++
			return t.queued.Remove(0), true
		}
	}
	return record, false
}

// End takes the end of a write, whatever became of it.
func (s *Topics[T]) End(name string) { s.named(name).writing-- }

// Drop takes the matching records out of the queues.
func (s *Topics[T]) Drop(match func(T) bool) {
	for _, t := range s.topics {
		t.queued.Drop(match)
	}
}
