package dispatcher

import (
	"context"
	"log/slog"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

// A worker makes one call at a time, and takes its next from the scheduler itself, so a steady flow
// passes through no channel. Only one worker is roused at a time, and it rouses the next if it leaves
// work behind; records that become ready meanwhile share its call.

// mostIdle bounds the parked workers.
const mostIdle = 1024

// react starts what the last event made possible. It and rouse need the lock.
func (d *Dispatcher) react() {
	if d.changed != nil {
		close(d.changed)
		d.changed = nil
	}
	if d.closed {
		return
	}
	for w := d.sched.NextWrite(); w != nil; w = d.sched.NextWrite() {
		ctx, stop := context.WithCancel(context.Background())
		w.Stop = stop
		d.running.Go(func() { d.write(ctx, w) })
	}
	if at, ok := d.sched.WakeAt(); ok && !d.roused && (d.timerAt.IsZero() || at.Before(d.timerAt)) {
		d.timerAt = at
		d.timer.Reset(time.Until(at))
	}
	if hungry := d.sched.Hungry(); hungry != d.hungry.Load() {
		d.hungry.Store(hungry)
		if hungry && len(d.appetite) == 0 {
			d.appetite <- struct{}{}
		}
	}
	d.report.health(d.sched.app.Health(d.sched.now))
	d.report.slowed(d.sched.slowedBy())
}

func (d *Dispatcher) rouse() {
	if d.roused || d.closed {
		return
	}
	d.roused = true
	if last := len(d.idle) - 1; last >= 0 {
		d.idle[last] <- struct{}{}
		d.idle = d.idle[:last]
	} else {
		d.running.Go(d.work)
	}
}

func (d *Dispatcher) work() {
	parked, watch := make(chan struct{}, 1), newStopwatch(&d.mu)
	defer watch.timer.Stop()
	for {
		d.mu.Lock()
		d.roused = false
		d.makeCalls(watch)
		if d.closed || len(d.idle) == mostIdle {
			d.mu.Unlock()
			return
		}
		d.idle = append(d.idle, parked)
		d.mu.Unlock()
		<-parked
	}
}

// makeCalls makes calls until the scheduler has none. It needs the lock, and lets go of it for each call.
func (d *Dispatcher) makeCalls(watch *stopwatch) {
	for now := time.Now(); ; {
		call := d.sched.Next(now)
		if call == nil {
			d.react()
			return
		}
		ctx := watch.begin(call, now.Add(d.policy.Timeout))
		d.rouseIfNeeded()
		d.react()
		d.mu.Unlock()

		var endSpan func(Reply)
		if d.Tracer != nil {
			endSpan = d.Tracer.StartCall(d.policy.Name, &call.Request)
		}
		reply := d.Transport.Send(ctx, &call.Request, d)
		if endSpan != nil {
			endSpan(d.traced(call, reply))
		}

		d.mu.Lock()
		now = time.Now()
		watch.end()
		d.sched.End(now, call, reply)
	}
}

func (d *Dispatcher) rouseIfNeeded() {
	if !d.roused && d.sched.HasCall() {
		d.rouse()
	}
}

// traced returns the reply that describes a call to the Tracer.
func (d *Dispatcher) traced(call *Call, reply Reply) Reply {
	d.mu.Lock()
	defer d.mu.Unlock()
	if call.sent.Open() == 0 {
		return Reply{Rest: call.early}
	}
	return reply
}

func (d *Dispatcher) write(ctx context.Context, w *Write) {
	var trace *Trace
	if d.Tracer != nil {
		var endSpan func()
		trace, endSpan = d.Tracer.StartDiversion(d.policy.Name, w.Record, w.Why)
		defer endSpan()
	}
	// Only a confirmed write may finish the record, so a Diverter that gives up is asked again.
	var at record.Place
	for ctx.Err() == nil {
		var err error
		if at, err = d.Diverter.Divert(ctx, w.Record, w.Why, trace); err == nil || ctx.Err() != nil {
			break
		}
		d.Log.Error("a record could not be written; its key waits", where(w.Record), slog.Any("error", err))
		sleep.For(ctx, time.Second)
	}
	d.step(func() { d.sched.EndWrite(time.Now(), w, at) })
}
