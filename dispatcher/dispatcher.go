package dispatcher

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// never is a wait that does not end.
const never = time.Duration(math.MaxInt64)

// Diverter writes records to the dead-letter topic, or forwards them.
type Diverter interface {
	// Divert blocks, retrying, until the broker confirms the write or ctx ends. It is called from many
	// goroutines. trace, unless nil, is the trace context for the written record.
	Divert(ctx context.Context, r *record.Record, why record.Diversion, trace *Trace) (record.Place, error)
}

// Tracer makes spans of calls and diversions.
type Tracer interface {
	// StartCall may set each delivery's Trace. For a call whose records were answered one by one, the
	// reply that end gets has the last failure in Rest, or an ack.
	StartCall(subscription string, req *Request) (end func(Reply))
	StartDiversion(subscription string, r *record.Record, why record.Diversion) (trace *Trace, end func())
}

// Options are what a Dispatcher works with. Only Tracer may be nil.
type Options struct {
	Transport Transport
	Diverter  Diverter
	Tracer    Tracer
	Log       *slog.Logger
}

// ErrNotHeld says that a partition holds no record with the offset given.
var ErrNotHeld = errors.New("no such record is held")

// Dispatcher runs a Scheduler against the clock. It is safe for concurrent use.
type Dispatcher struct {
	Options
	policy Policy

	// mu guards the scheduler and everything below it.
	mu     sync.Mutex
	sched  *Scheduler
	report *reporter
	open   map[*Partition]struct{}
	closed bool
	// idle has a channel for each parked worker. roused says that a worker is on its way to the scheduler.
	idle   []chan struct{}
	roused bool
	timer  *time.Timer
	// timerAt is when the timer fires; zero if it is not set.
	timerAt time.Time
	// changed, unless nil, is closed at the next event.
	changed chan struct{}

	hungry   atomic.Bool
	appetite chan struct{}
	running  sync.WaitGroup
}

// New returns a Dispatcher with no partitions. The caller must Close it, and then the transport.
func New(policy Policy, opts Options) *Dispatcher {
	d := &Dispatcher{
		Options:  opts,
		policy:   policy,
		report:   newReporter(opts.Log),
		open:     map[*Partition]struct{}{},
		appetite: make(chan struct{}, 1),
	}
	d.sched = NewScheduler(policy, opts.Transport.Size, d.report, time.Now(), rand.Uint64()) //nolint:gosec // For jitter.
	d.timer = time.AfterFunc(never, func() {
		d.step(func() {
			d.timerAt = time.Time{}
			d.rouse()
		})
	})
	d.hungry.Store(true)
	return d
}

// step applies an event to the scheduler and starts whatever follows from it.
func (d *Dispatcher) step(event func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	event()
	d.rouseIfNeeded()
	d.react()
}

// Open begins an assignment of a partition. Lanes are per Partition, whatever its records' coordinates.
func (d *Dispatcher) Open(ledger Ledger) (p *Partition) {
	d.step(func() {
		p = d.sched.Open(ledger)
		d.open[p] = struct{}{}
	})
	return p
}

// Add takes a partition's next records and does not keep the slice. It never blocks, so the caller
// bounds what is held.
func (d *Dispatcher) Add(p *Partition, records []*record.Record) {
	d.step(func() { d.sched.Add(time.Now(), p, records) })
}

// Answer implements Answers.
func (d *Dispatcher) Answer(acked []uint64, failed []Failure) {
	d.step(func() { d.sched.Answer(time.Now(), acked, failed) })
}

// Hungry reports whether more records would be of use.
func (d *Dispatcher) Hungry() bool { return d.hungry.Load() }

// Appetite gets a value when Hungry becomes true.
func (d *Dispatcher) Appetite() <-chan struct{} { return d.appetite }

// Drain starts nothing new on these partitions, waits for what is under way, and forgets them. If ctx
// ends first, it gives up what is left and returns false. Their ledgers hear nothing afterwards.
func (d *Dispatcher) Drain(ctx context.Context, parts ...*Partition) bool {
	d.step(func() { d.sched.Close(parts...) })
	rest := parts
	err := d.await(ctx, func() bool {
		for len(rest) > 0 && rest[0].Idle() {
			rest = rest[1:]
		}
		return len(rest) == 0
	})
	d.Abandon(parts...)
	return err == nil
}

// Abandon cancels what is under way on these partitions and forgets them.
func (d *Dispatcher) Abandon(parts ...*Partition) {
	d.step(func() {
		d.sched.Abandon(parts...)
		for _, p := range parts {
			delete(d.open, p)
		}
	})
}

// Skip dead-letters or discards one record for an operator, and waits until it is finished.
func (d *Dispatcher) Skip(ctx context.Context, p *Partition, offset int64, discard bool) error {
	var outcome func() (done, underWay bool)
	d.step(func() { outcome = d.sched.Skip(time.Now(), p, offset, discard) })
	if outcome == nil {
		return ErrNotHeld
	}
	var done, underWay bool
	if err := d.await(ctx, func() bool { done, underWay = outcome(); return !underWay }); err != nil {
		return errors.Join(errors.New("the broker has not confirmed the dead letter yet, and the write goes on"), err)
	}
	if !done {
		return errors.New("the partition was given up before the broker confirmed the dead letter")
	}
	return nil
}

// await waits until done, which runs under the lock, holds.
func (d *Dispatcher) await(ctx context.Context, done func() bool) error {
	for {
		d.mu.Lock()
		if done() {
			d.mu.Unlock()
			return nil
		}
		if d.changed == nil {
			d.changed = make(chan struct{})
		}
		changed := d.changed
		d.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Stats returns a snapshot.
func (d *Dispatcher) Stats() Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.Stats(time.Now())
}

// Pulse returns the current figures.
func (d *Dispatcher) Pulse() Pulse {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.Pulse()
}

// Close abandons every partition and waits for the dispatcher's goroutines.
func (d *Dispatcher) Close() {
	d.step(func() {
		d.closed = true
		for p := range d.open {
			d.sched.Abandon(p)
		}
		for _, worker := range d.idle {
			close(worker)
		}
		d.idle = nil
		d.timer.Stop()
	})
	d.running.Wait()
}
