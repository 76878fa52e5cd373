package dispatcher

import (
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
)

const (
	firstWindow = 8
	// Up to this many calls grow their batches side by side before there are more calls.
	firstBatchCalls = 4
	// What a 413 taught us is forgotten after this long, in case the app's limit was raised.
	byteLimitLife = 5 * time.Minute
)

// limiter finds how many records the app can have at once: its window. The numbers of calls and of
// records in a batch follow from that.
type limiter struct {
	policy                 *Policy
	window, first, ceiling float64

	// base is the latency of a call that does not queue in the app, and queueing the mean time above it.
	base, queueing time.Duration
	// busy is the recent share of first answers that were busy.
	busy float64
	// Deliveries up to this id were sent before the last shrink, so they cannot ask for another.
	shrunkAt uint64
	// careful is how many more acks grow the window only slowly.
	careful float64

	byteLimit      int
	byteLimitUntil time.Duration
}

func newLimiter(policy *Policy) limiter {
	first, ceiling := firstWindow, policy.Concurrency.Max
	if policy.Mode == config.ModeBatch {
		// Two calls, so that one record that hangs does not stop the start.
		first *= min(ceiling, 2)
		ceiling *= policy.Batch.MaxRecords
	}
	window := float64(min(first, ceiling))
	return limiter{policy: policy, window: window, first: window, ceiling: float64(ceiling), base: never}
}

func (l *limiter) records() int { return int(l.window) }

// latency is the recent mean time to an ack.
func (l *limiter) latency() time.Duration { return l.base + l.queueing }

// batch is the most records in a call.
func (l *limiter) batch() int {
	switch l.policy.Mode {
	case config.ModeSingle:
		return 1
	case config.ModeStream:
		return l.policy.Batch.MaxRecords
	}
	calls := min(l.policy.Concurrency.Max, firstBatchCalls, max(l.records()/firstWindow, 2))
	return min(max(l.records()/calls, 1), l.policy.Batch.MaxRecords)
}

// slots is the limit on what concurrency.max counts.
func (l *limiter) slots() int {
	if l.policy.Mode == config.ModeBatch {
		return min(l.records()/l.batch(), l.policy.Concurrency.Max)
	}
	return l.records()
}

// bytes is the most that a call of several records may take.
func (l *limiter) bytes(now time.Duration) int {
	if now < l.byteLimitUntil {
		return l.byteLimit
	}
	return l.policy.MaxRequest
}

// acked takes n acks that came after latency.
func (l *limiter) acked(c *Call, n int, latency time.Duration, lastID uint64) {
	if latency < l.base || c.load == 1 {
		l.base = latency
	}
	queued, headroom := latency-l.base, l.policy.Timeout-l.base
	// The mean looks back over about one window, since workers that finish in waves give waves of samples.
	l.queueing += time.Duration(float64(queued-l.queueing) * min(float64(n)/l.window, 0.25))
	queued = max(queued, l.queueing)
	l.busy *= 16 / float64(16+n)
	if l.queueing > headroom/10*7 {
		l.shrink(c, 0.7, lastID)
		return
	}

	// The window grows to a multiple of the load that this call met. Were all of its wait queueing, that
	// multiple would use two fifths of the headroom; were the app just saturated, it would stay under the timeout.
	factor := min(2, max(1.25, 0.7*float64(l.policy.Timeout)/float64(l.base+queued+1)), 0.4*float64(headroom)/float64(queued+1))
	step := (factor - 1) * float64(n)
	if l.careful > 0 {
		l.careful -= float64(n)
		step = min(step, float64(n)/l.window)
	}
	l.window = max(l.window, min(l.window+step, float64(c.load)*factor+1, l.ceiling))
}

// refused takes a busy answer to a record's first try. Later tries would let a few busy keys speak for all.
func (l *limiter) refused(c *Call, lastID uint64) {
	if l.busy += (1 - l.busy) / 16; l.busy > 0.5 {
		l.shrink(c, 0.5, lastID)
	}
}

func (l *limiter) timedOut(c *Call, lastID uint64) {
	if c.load > 1 {
		l.shrink(c, 0.5, lastID)
	}
}

func (l *limiter) shrink(c *Call, factor float64, lastID uint64) {
	if c.firstID > l.shrunkAt {
		l.window = max(1, min(l.window, float64(c.load))*factor)
		l.shrunkAt, l.careful = lastID, 4*l.window
	}
}

// restart goes back to a small window, for an app that comes back cold or with a backlog of its own.
func (l *limiter) restart() { l.window = min(l.window, l.first) }

// tooLarge takes the app's refusal of a batch of this size.
func (l *limiter) tooLarge(bytes int, now time.Duration) {
	l.byteLimit, l.byteLimitUntil = min(l.bytes(now), bytes*2/3), now+byteLimitLife
}
