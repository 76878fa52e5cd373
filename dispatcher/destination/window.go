package destination

import (
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
)

const (
	firstWindow = 8
	// Up to this many calls grow their batches side by side before there are more calls.
	firstBatchCalls = 4
	// fastGrowth is the factor by which a round of answers that show no queueing opens the window.
	fastGrowth = 5
	longJob    = 4 * time.Second
	// What a 413 taught us is forgotten after this long, in case the app's limit was raised.
	byteLimitLife = 5 * time.Minute
	// Once the app was busy with nothing else to do, busy answers are not put down to load for this long.
	busyKeysLife = 10 * time.Second
)

// window finds how many records the app can have at once. The numbers of calls and of records in a batch
// follow from that.
type window struct {
	limits                      *Limits
	size, floor, first, ceiling float64

	// base is the latency of a call that does not queue in the app, and queueing the mean time above it.
	base, queueing time.Duration
	// Deliveries up to this id were sent before the last shrink, so they cannot ask for another.
	shrunkAt uint64
	// careful is how many more acks grow the window only slowly.
	careful float64
	// Since the window last started small, peak is the highest load, and overloaded says that one was too much.
	peak       int
	overloaded bool

	// busy is the recent share of first answers that were busy, and beforeBusy the size before they shrank it.
	busy, beforeBusy float64
	busyKeysUntil    time.Duration

	byteLimit      int
	byteLimitUntil time.Duration
}

func newWindow(limits *Limits) window {
	least := max(limits.Concurrency.Min, 1)
	first, floor, ceiling := max(firstWindow, least), least, limits.Concurrency.Max
	if limits.Mode == config.ModeBatch {
		// At least two calls, so that one record that hangs does not stop the start.
		first = firstWindow * min(ceiling, max(least, 2))
		ceiling *= limits.Batch.MaxRecords
	}
	if limits.Concurrency.Min == limits.Concurrency.Max {
		first, floor = ceiling, ceiling
	}
	size := float64(min(first, ceiling))
	return window{limits: limits, size: size, floor: float64(floor), first: size, ceiling: float64(ceiling), base: never}
}

// latency is the recent mean time to an ack; zero before the first.
func (w *window) latency() time.Duration {
	if w.base == never {
		return 0
	}
	return w.base + w.queueing
}

// batch is the most records in a call.
func (w *window) batch() int {
	switch w.limits.Mode {
	case config.ModeSingle:
		return 1
	case config.ModeStream:
		return w.limits.Batch.MaxRecords
	}
	records, allowed := int(w.size), w.limits.Concurrency
	calls := max(min(allowed.Max, firstBatchCalls, max(records/firstWindow, 2)), allowed.Min)
	return min(max(records/calls, 1), w.limits.Batch.MaxRecords)
}

// slots is the limit on what concurrency.max counts.
func (w *window) slots() int {
	if w.limits.Mode == config.ModeBatch {
		return min(int(w.size)/w.batch(), w.limits.Concurrency.Max)
	}
	return int(w.size)
}

// bytes is the most that a call of several records may take.
func (w *window) bytes(now time.Duration) int {
	if now < w.byteLimitUntil {
		return w.byteLimit
	}
	return w.limits.MaxRequest
}

// acked takes n acks that came after latency, of records that met this load.
func (w *window) acked(c *Call, n, load int, latency time.Duration, lastID uint64) {
	if latency < w.base || load == 1 {
		w.base = latency
	}
	queued, headroom := latency-w.base, w.limits.Timeout-w.base
	// The mean looks back over about one window, since workers that finish in waves give waves of samples.
	w.queueing += time.Duration(float64(queued-w.queueing) * min(float64(n)/w.size, 0.25))
	queued = max(queued, w.queueing)
	w.busy *= 16 / float64(16+n)
	if w.queueing > headroom/10*7 {
		w.shrink(c, 0.7, lastID)
		return
	}
	// Were the app just saturated, this multiple of its load would stay under the timeout. Long jobs take the risk of
	// more, because each round of them is long too.
	safe := 0.7 * float64(w.limits.Timeout) / float64(w.base+queued+1)
	if !w.overloaded && queued <= w.base/3 && (safe >= fastGrowth || w.base >= longJob) {
		// Each ack earns only its own part: an app need not take calls in order, so one quick answer proves little.
		w.size = max(w.size, min(w.size+float64((fastGrowth-1)*n), float64(w.peak*fastGrowth), w.ceiling))
		return
	}

	// Otherwise the window grows to a multiple of the load that this call met. Were all of its wait queueing, that
	// multiple would use two fifths of the headroom.
	factor := min(2, max(1.25, safe), 0.4*float64(headroom)/float64(queued+1))
	step := (factor - 1) * float64(n)
	if w.careful > 0 {
		w.careful -= float64(n)
		step = min(step, float64(n)/w.size)
	}
	w.size = max(w.size, min(w.size+step, float64(load)*factor+1, w.ceiling))
}

// refused takes a busy answer to a first try. If most are, the app may be shedding load. But if it is still busy
// with nothing else to do, it means the keys, and the window is given back.
func (w *window) refused(c *Call, now time.Duration, lastID uint64) {
	switch {
	case c.load == 1:
		w.size, w.busy, w.beforeBusy, w.busyKeysUntil = max(w.size, w.beforeBusy), 0, 0, now+busyKeysLife
	case now >= w.busyKeysUntil:
		// A large call names its busy records all at once, so each of them weighs less.
		if w.busy += (1 - w.busy) / max(16, float64(c.lastID-c.firstID+1)); w.busy > 0.5 {
			w.beforeBusy = max(w.beforeBusy, w.size)
			w.shrink(c, 0.5, lastID)
		}
	}
}

func (w *window) timedOut(c *Call, lastID uint64) {
	if c.load > 1 {
		w.shrink(c, 0.5, lastID)
	}
}

func (w *window) shrink(c *Call, factor float64, lastID uint64) {
	if c.firstID > w.shrunkAt {
		w.size = max(w.floor, min(w.size, float64(c.load))*factor)
		w.shrunkAt, w.careful, w.overloaded = lastID, 4*w.size, true
	}
}

// restart goes back to a small window, for an app that comes back cold.
func (w *window) restart() { w.size, w.peak, w.overloaded = min(w.size, w.first), 0, false }

// tooLarge takes the app's refusal of a batch of this size.
func (w *window) tooLarge(bytes int, now time.Duration) {
	w.byteLimit, w.byteLimitUntil = min(w.bytes(now), bytes*2/3), now+byteLimitLife
}
