// Package destination owns the places that records go to. Each has its own queues and limits, so that trouble with
// one does not hold up another. It does no I/O and reads no clock: times are durations since any fixed start.
package destination

import (
	"iter"
	"math"
	"math/rand/v2"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/internal/queue"
	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/config"
)

// never is a time that does not come.
const never = time.Duration(math.MaxInt64)

// Limits are the settings that bound what the app gets.
type Limits struct {
	Mode    string
	Timeout time.Duration
	// MaxRequest bounds the sum of the sizes of a call's records.
	MaxRequest  int
	Concurrency config.Concurrency
	Batch       config.Batch
	RateLimit   float64
}

// App decides how much the app gets, and from which of two queues: first tries and retries. T is the caller's record.
type App[T any] struct {
	limits Limits
	// guarded is retry.outage_guard. Without it, only a busy or absent app is spared.
	guarded bool
	rng     *rand.Rand
	// latest returns the seq of the newest record that waits for this one, or else its own.
	latest func(T) int64

	// first is ranked by age.
	first   queue.Queue[T]
	retries retries[T]

	flight flight
	window window
	health health
	rate   bucket

	firstPace, retryPace pace
	// last is the kind of the latest call, and lastFirst that of the latest first try.
	last, lastFirst kind
	// oldestFailing counts the failures in a row among the oldest first tries.
	oldestFailing int
	// progressAt is the time of the last ack, or of the last call that was no probe.
	progressAt time.Duration
	// batchDue is when the batch that is filling must leave. Until backlogUntil, more records are likely to come.
	batchDue, backlogUntil time.Duration
	wakeAt                 time.Duration
}

// NewApp returns an app about which nothing is known. seed picks the probes.
func NewApp[T any](limits Limits, guarded bool, latest func(T) int64, seed uint64) *App[T] {
	a := &App[T]{
		limits: limits, guarded: guarded, latest: latest, rng: rand.New(rand.NewPCG(seed, 1)), //nolint:gosec // No secrecy is needed.
		flight: flight{perRecord: limits.Mode == config.ModeStream}, health: health{firstTries: firstTryCredit},
		rate: newBucket(limits.RateLimit), batchDue: never, wakeAt: never,
	}
	a.window = newWindow(&a.limits)
	return a
}

// Add queues a record for its first try. The lowest seq is the oldest.
func (a *App[T]) Add(seq int64, record T) { a.first.Push(seq, record) }

// Retry queues a record that has failed.
func (a *App[T]) Retry(record T, when Retry) { a.retries.add(record, when) }

// LastID is the id of the latest delivery.
func (a *App[T]) LastID() uint64 { return a.flight.lastID }

// AckedID is the id of the latest delivery that was acked.
func (a *App[T]) AckedID() uint64 { return a.health.ackedID }

// Answered takes one record out of a call.
func (a *App[T]) Answered(c *Call) { a.flight.answer(c) }

// End takes the end of a call, whatever became of it.
func (a *App[T]) End(c *Call) {
	a.flight.end(c)
	a.firstPace.ended(c)
	a.retryPace.ended(c)
}

// Load is the number of records that the app had together with a call, its own included.
func (a *App[T]) Load(c *Call) int {
	if c.load == 1 && c.lastID < a.flight.lastID {
		// Calls followed it, and we do not know how many at once.
		return 2
	}
	return c.load
}

// Acked takes n acks of a call, up to a delivery id.
func (a *App[T]) Acked(c *Call, n int, id uint64, now time.Duration) {
	a.health.acked(id, now)
	a.firstPace, a.retryPace, a.progressAt = pace{}, pace{}, now
	if c.kind == oldest {
		a.oldestFailing = 0
	}
	load := c.load
	if a.flight.perRecord {
		// The rest of its frame came after it.
		load -= int(c.lastID - id) //nolint:gosec // Within a call.
	}
	if !c.overdue {
		a.window.acked(c, n, load, now-c.sentAt, a.flight.lastID)
	}
}

// Failed takes one verdict on n records of a call, up to a delivery id.
func (a *App[T]) Failed(c *Call, n int, id uint64, v verdict.Verdict, now time.Duration) {
	if v.Kind == verdict.Unreachable {
		if a.health.unreachable(id, v) {
			a.window.restart()
		}
		return
	}
	a.health.answered(id)
	switch {
	case v.Kind == verdict.Permanent || !a.guarded && v.Kind != verdict.Busy:
		// The app is taken at its word, so this says nothing against it.
		a.health.firstTries = max(a.health.firstTries, 1)
		a.firstPace = pace{}
	case c.kind == afterAck && v.Kind != verdict.Busy:
		a.health.badRecords++
	case !c.kind.retry():
		a.health.firstTryFailed(n, v, now)
	}
	if c.kind == oldest {
		a.oldestFailing += n
	}
	// A few keys that hang or are busy fail again and again, so only first tries may shrink the window.
	switch {
	case c.kind.retry():
	case v.Kind == verdict.Busy:
		a.window.refused(c, now, a.flight.lastID)
	case v.Kind == verdict.Timeout && id > a.health.ackedID:
		a.window.timedOut(c, a.flight.lastID)
	}
}

// TooLarge takes the app's refusal of a call of several records and this size.
func (a *App[T]) TooLarge(bytes int, now time.Duration) { a.window.tooLarge(bytes, now) }

// Drop takes the matching records out of the queues.
func (a *App[T]) Drop(match func(T) bool) {
	a.first.Drop(match)
	a.retries.drop(match)
}

// Queued yields each queued record, and whether it is in backoff.
func (a *App[T]) Queued(now time.Duration) iter.Seq2[T, bool] {
	return func(yield func(T, bool) bool) {
		for record := range a.first.All {
			if !yield(record, false) {
				return
			}
		}
		a.retries.all(now)(yield)
	}
}

// Health returns the app's state and, unless that is Healthy, the verdict that led to it.
func (a *App[T]) Health(now time.Duration) (Health, string) {
	if state := a.health.state(now); state != Healthy {
		return state, a.health.last.Reason
	}
	return Healthy, ""
}

// WantsRecords reports whether more records would be of use, given how many wait in their lanes. While it is false the
// app is the bottleneck, and reading ahead would only take memory.
func (a *App[T]) WantsRecords(waiting int, now time.Duration) bool {
	// Good records are likely to lie beyond a run of bad ones.
	if !a.health.down && (a.oldestFailing >= several || !a.health.takesFirstTries(now) || a.firstPace.wait > 0) {
		return true
	}
	// A thousand records that come round every few milliseconds keep our own cores busy. More lanes would
	// add nothing, and records that wait long go cold in the processor's cache.
	const manyOut, manyWaiting, quick = 1000, 2048, 5 * time.Millisecond
	if a.flight.all.records+len(a.first) >= manyOut && waiting >= manyWaiting && a.window.latency() < quick && now-a.health.ackedAt < quick {
		return false
	}
	const leastReady = 512
	return len(a.first) < max(leastReady, a.window.batch())
}

// Figures are the app's current numbers.
type Figures struct {
	// InFlight is what concurrency.max counts, and Limit the adaptive limit on it.
	InFlight, Limit, BatchLimit int
	// FirstTries counts the records that are queued for one.
	FirstTries int
	// RateLimited says that rate_limit held a record back within the last second.
	RateLimited bool
}

// Figures returns the current numbers.
func (a *App[T]) Figures(now time.Duration) Figures {
	return Figures{
		InFlight: a.flight.slots(a.flight.all), Limit: a.window.slots(), BatchLimit: a.window.batch(),
		FirstTries:  len(a.first),
		RateLimited: a.rate.heldUntil > 0 && now < a.rate.heldUntil+time.Second,
	}
}
