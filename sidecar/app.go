package sidecar

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

const (
	checkTimeout = 2 * time.Second
	// The app is checked this often while it is up, and while it is not.
	checkUpEvery   = 2 * time.Second
	checkDownEvery = 250 * time.Millisecond
	// An app that is away this long costs its sidecar the partitions.
	absenceLimit = 30 * time.Second
)

// appWatch knows whether the app is up.
type appWatch struct {
	transport dispatcher.Transport
	pulse     func() dispatcher.Pulse
	log       *slog.Logger

	mu sync.Mutex
	// seen says that a check has been made. err is nil while the app is up, and since is when it went.
	seen  bool
	err   error
	since time.Time
}

func newAppWatch(transport dispatcher.Transport, pulse func() dispatcher.Pulse, log *slog.Logger) *appWatch {
	return &appWatch{transport: transport, pulse: pulse, log: log}
}

func (w *appWatch) run(ctx context.Context) {
	var acked uint64
	for {
		var err error
		// An ack is as good as a check.
		if pulse := w.pulse(); pulse.Acked == acked || pulse.Health == dispatcher.Down {
			err = w.check(ctx)
		} else {
			acked = pulse.Acked
		}
		if ctx.Err() != nil {
			return
		}
		w.note(err)
		pause := checkUpEvery
		if err != nil {
			pause = checkDownEvery
		}
		sleep.Beat(ctx, pause)
	}
}

func (w *appWatch) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	err := w.transport.Check(ctx)
	if pulse := w.pulse(); pulse.Health == dispatcher.Healthy && pulse.InFlight > 0 {
		// An app with few workers may be too busy with our calls to answer a health check.
		return nil
	}
	return err
}

func (w *appWatch) note(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case err != nil && w.err == nil:
		w.since = time.Now()
		w.log.Warn("waiting for the app", "error", err)
	case err == nil && (w.err != nil || !w.seen):
		w.log.Info("the app is up")
	}
	w.seen, w.err = true, err
}

// await waits until the app is up, and returns false if ctx ends first.
func (w *appWatch) await(ctx context.Context) bool {
	for {
		w.mu.Lock()
		up := w.seen && w.err == nil
		w.mu.Unlock()
		if up || !sleep.For(ctx, 20*time.Millisecond) {
			return up
		}
	}
}

// absent reports whether the app has been away for so long that other pods should take over.
func (w *appWatch) absent() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err != nil && time.Since(w.since) >= absenceLimit
}

// trouble is empty while the app is up.
func (w *appWatch) trouble() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		return ""
	}
	return w.err.Error()
}
