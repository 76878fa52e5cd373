package status

import (
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
)

// sample is a snapshot and its time.
type sample struct {
	at time.Time
	Subscription
	// best is the lowest latency bucket that an ack is known to have reached so far.
	best int
}

// noBucket is above every latency bucket.
const noBucket = len(dispatcher.LatencyBounds) + 1

// lowestBucket returns the first bucket that has a count.
func lowestBucket(h dispatcher.Histogram) int {
	for i, n := range h.Counts {
		if n > 0 {
			return i
		}
	}
	return noBucket
}

// latencySince returns the answers that came between two samples.
func (s *sample) latencySince(earlier *sample) dispatcher.Histogram {
	h := s.Latency
	for i, n := range earlier.Latency.Counts {
		h.Counts[i] -= n
	}
	return h
}

// window is the samples of the last few seconds, oldest first. It is never empty.
type window []sample

// with returns the window with one more sample, and leaves w as it is.
func (w window) with(at time.Time, s Subscription) window {
	previous := &sample{best: noBucket}
	if len(w) > 0 {
		previous = w.now()
	}
	next := sample{at, s, previous.best}
	// Failing is often much faster than working, and says nothing of the app's speed.
	if next.failures() == previous.failures() {
		next.best = min(next.best, lowestBucket(next.latencySince(previous)))
	}
	return append(slices.Clip(w), next)
}

func (w window) now() *sample        { return &w[len(w)-1] }
func (w window) span() time.Duration { return w.now().at.Sub(w[0].at) }

// mostly reports whether a condition held in at least two of three samples.
func (w window) mostly(holds func(*sample) bool) bool {
	n := 0
	for i := range w {
		if holds(&w[i]) {
			n++
		}
	}
	return 3*n >= 2*len(w)
}

// Rates is what happened between two snapshots.
type Rates struct {
	// Finished and Failed are records and failed deliveries a second.
	Finished float64 `json:"finished_per_second"`
	Failed   float64 `json:"failed_per_second"`
	// LagChange is negative while the member catches up.
	LagChange float64 `json:"lag_change_per_second"`
	// P50 and P99 are the handler's latency; zero if it gave no answer.
	P50 time.Duration `json:"p50_ns"`
	P99 time.Duration `json:"p99_ns"`
}

func (w window) rates() Rates {
	seconds := w.span().Seconds()
	if seconds <= 0 {
		return Rates{}
	}
	first, now := &w[0], w.now()
	recent := now.latencySince(first)
	return Rates{
		Finished:  float64(now.finished()-first.finished()) / seconds,
		Failed:    float64(now.failures()-first.failures()) / seconds,
		LagChange: float64(now.Lag()-first.Lag()) / seconds,
		P50:       quantile(recent, 0.5),
		P99:       quantile(recent, 0.99),
	}
}

// quantile interpolates within a bucket, as Prometheus does.
func quantile(h dispatcher.Histogram, q float64) time.Duration {
	var rank float64
	for _, n := range h.Counts {
		rank += q * float64(n)
	}
	if rank == 0 {
		return 0
	}
	var lower time.Duration
	for i, upper := range dispatcher.LatencyBounds {
		n := float64(h.Counts[i])
		if rank <= n {
			return lower + time.Duration(float64(upper-lower)*rank/n)
		}
		rank, lower = rank-n, upper
	}
	return lower
}
