package dlq

import (
	"context"
	"sync"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// maxUnnoted is how many finished letters may wait for their receipt before the redrive waits too.
const maxUnnoted = 50_000

// ledger follows a redrive's letters from the dispatcher to their receipts. It is a dispatcher.Ledger.
type ledger struct {
	mu       sync.Mutex
	held     map[*record.Record]heldLetter
	bytes    int64
	finished []Position
	// freed gets a value when there may be room again.
	freed chan struct{}
}

type heldLetter struct {
	at    Position
	bytes int64
}

func newLedger() *ledger {
	return &ledger{held: map[*record.Record]heldLetter{}, freed: make(chan struct{}, 1)}
}

func (l *ledger) hold(e *Entry) {
	letter := heldLetter{e.Position(), e.Record.Footprint()}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held[e.Record] = letter
	l.bytes += letter.bytes
}

func (l *ledger) Finished(r *record.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	letter := l.held[r]
	delete(l.held, r)
	l.bytes -= letter.bytes
	l.finished = append(l.finished, letter.at)
	l.wake()
}

// Failed keeps nothing: a letter has all its attempts in every redrive.
func (*ledger) Failed(*record.Record, record.Failures) {}

// takeFinished returns the letters finished since the last call, in that order.
func (l *ledger) takeFinished() (finished []Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	finished, l.finished = l.finished, nil
	l.wake()
	return finished
}

func (l *ledger) wake() {
	select {
	case l.freed <- struct{}{}:
	default:
	}
}

// await returns once at most limit bytes are held. One goroutine may call it.
func (l *ledger) await(ctx context.Context, limit int64) error {
	for {
		l.mu.Lock()
		room := l.bytes <= limit && len(l.finished) < maxUnnoted
		l.mu.Unlock()
		if room {
			return nil
		}
		select {
		case <-l.freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
