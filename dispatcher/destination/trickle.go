package destination

import (
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/internal/queue"
)

// A wrong decoder or registry makes every record undecodable, and must not empty the topic into the
// dead-letter topic. So only so many records in a row fail at full speed: few until one has decoded,
// and many once the settings are known to fit the topic. Past that, each one costs a wait.
const (
	unprovenRun = 100
	provenRun   = 10_000
	trickleWait = 200 * time.Millisecond
)

// Trickle queues undecodable records on their way to the dead-letter topic. The zero value is ready for use.
type Trickle[T any] struct {
	queued queue.Queue[T]
	// passed counts the records let through since one decoded, which proven says has happened.
	passed int
	proven bool
	lastAt time.Duration
}

// Add queues a record. The lowest seq is the oldest.
func (t *Trickle[T]) Add(seq int64, record T) { t.queued.Push(seq, record) }

// Decoded says that a record has decoded.
func (t *Trickle[T]) Decoded() { t.passed, t.proven = 0, true }

func (t *Trickle[T]) slowed() bool {
	return t.passed >= provenRun || t.passed >= unprovenRun && !t.proven
}

// Next returns a record that may go on now.
func (t *Trickle[T]) Next(now time.Duration) (record T, ok bool) {
	if len(t.queued) == 0 || t.slowed() && now < t.lastAt+trickleWait {
		return record, false
	}
	t.passed, t.lastAt = t.passed+1, now
	return t.queued.Remove(0), true
}

// Held returns the oldest record that has to wait, and until when.
func (t *Trickle[T]) Held() (record T, until time.Duration, ok bool) {
	if len(t.queued) == 0 || !t.slowed() {
		return record, 0, false
	}
	return t.queued[0].Value, t.lastAt + trickleWait, true
}

// Drop takes the matching records out of the queue.
func (t *Trickle[T]) Drop(match func(T) bool) { t.queued.Drop(match) }
