package stages

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/pushka-sidecar/pushka/internal/sleep"
)

// A wrong decoder or registry makes every record undecodable, and must not empty the topic into the
// dead-letter topic. So only so many records in a row fail at full speed: few until one has decoded,
// and many once the settings are known to fit the topic. Past that, each one costs a wait.
const (
	unprovenRun = 100
	provenRun   = 10_000
	trickle     = 200 * time.Millisecond
)

// tally is the outcome of decoding a chunk.
type tally struct {
	decoded, undecodable int
	// reason is that of the first undecodable record.
	reason string
}

func (t *tally) add(other tally) {
	t.decoded += other.decoded
	t.undecodable += other.undecodable
	t.reason = cmp.Or(t.reason, other.reason)
}

// guard is the outage guard for decoding.
type guard struct {
	on  bool
	log *slog.Logger

	mu sync.Mutex
	// allowance is how many more records may fail without a wait.
	allowance int
	// diagnosis is set from the first wait until a record decodes.
	diagnosis string
	waiting   int
}

func newGuard(on bool, log *slog.Logger) *guard {
	return &guard{on: on, log: log, allowance: unprovenRun}
}

// admit returns once a chunk's undecodable records may go on to become dead letters.
func (g *guard) admit(ctx context.Context, t tally) error {
	if !g.on || t.decoded+t.undecodable == 0 {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.decoded > 0 {
		if g.diagnosis != "" {
			g.log.Info("records decode again")
		}
		g.allowance, g.diagnosis = provenRun, ""
		return nil
	}
	for range t.undecodable {
		if g.allowance > 0 {
			g.allowance--
		} else if err := g.wait(ctx, t.reason); err != nil {
			return err
		}
	}
	return nil
}

// wait is called with the lock, which it gives up meanwhile.
func (g *guard) wait(ctx context.Context, reason string) error {
	if g.diagnosis == "" {
		g.diagnosis = reason
		g.log.Error("decoding fails for every record, so dead letters are slowed to a trickle; "+
			"check the decode settings, or set retry.outage_guard: false if the records are at fault", "error", reason)
	}
	g.waiting++
	g.mu.Unlock()
	sleep.For(ctx, trickle)
	g.mu.Lock()
	g.waiting--
	return ctx.Err()
}

func (g *guard) slowedBy() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiting == 0 {
		return ""
	}
	return g.diagnosis
}
