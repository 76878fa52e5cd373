package destination

import (
	"cmp"
	"iter"
	"math"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/internal/queue"
)

// Retry says when a record that has failed goes again.
type Retry struct {
	// At is the time of the try. With UntilAck, the ack that the record waits for brings it forward.
	At       time.Duration
	UntilAck bool
	// Grace is how long after At the try may wait for an ack, if the app has given any meanwhile.
	Grace time.Duration
	// AckAfter is the delivery after which one must have been acked for the try to count; zero if any ack will do.
	AckAfter uint64
	// MaxLoad, unless zero, is the most records that the app may have at once while it has this one.
	MaxLoad int
	// Seq is the record's age, and Tries the number of its failures. Probes prefer few tries, and then new keys.
	Seq   int64
	Tries int
}

type retry[T any] struct {
	record T
	Retry
}

// retries has the records that have failed.
type retries[T any] struct {
	// backoff is ranked by time. ready is ranked by the ack that a record waits for; it goes after that or as a probe.
	backoff, ready queue.Queue[*retry[T]]
	// No ready record may be a probe before probeAt.
	probeAt time.Duration
}

func (q *retries[T]) len() int { return len(q.backoff) + len(q.ready) }

func (q *retries[T]) add(record T, when Retry) {
	if r := (&retry[T]{record, when}); when.UntilAck {
		q.makeReady(r)
	} else {
		q.backoff.Push(int64(when.At), r)
	}
}

func (q *retries[T]) makeReady(r *retry[T]) {
	rank := int64(r.AckAfter) //nolint:gosec // A count of deliveries.
	if rank == 0 {
		// These are mostly the parts of failed batches, which have to stay together.
		rank = math.MinInt64 + r.Seq
	}
	q.ready.Push(rank, r)
	q.probeAt = min(q.probeAt, r.At)
}

// endBackoffs readies the records whose time has come. An ack from before that is too old to make their tries count.
func (q *retries[T]) endBackoffs(now time.Duration, ackedID uint64) {
	for len(q.backoff) > 0 && q.backoff[0].Rank <= int64(now) {
		r := q.backoff.Remove(0)
		if r.AckAfter < ackedID {
			r.AckAfter, r.At = ackedID, r.At+r.Grace
		}
		q.makeReady(r)
	}
}

// findProbe returns the index of the ready record that is the best probe now, or -1. With skipBroken, it passes
// over those that have broken a call.
func (q *retries[T]) findProbe(now time.Duration, skipBroken bool, latest func(T) int64) int {
	best := -1
	q.probeAt = never
	for i, item := range q.ready {
		r := item.Value
		if q.probeAt = min(q.probeAt, r.At); r.At > now || skipBroken && r.MaxLoad > 0 {
			continue
		}
		if best < 0 || cmp.Or(r.Tries-q.ready[best].Value.Tries, cmp.Compare(latest(q.ready[best].Value.record), latest(r.record))) < 0 {
			best = i
		}
	}
	return best
}

func (q *retries[T]) drop(match func(T) bool) {
	matches := func(r *retry[T]) bool { return match(r.record) }
	q.backoff.Drop(matches)
	q.ready.Drop(matches)
}

// all yields each record, and whether its time is still to come.
func (q *retries[T]) all(now time.Duration) iter.Seq2[T, bool] {
	return func(yield func(T, bool) bool) {
		for _, part := range []queue.Queue[*retry[T]]{q.backoff, q.ready} {
			for r := range part.All {
				if !yield(r.record, r.At > now) {
					return
				}
			}
		}
	}
}
