package dispatcher

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// stopwatch gives a worker's calls their contexts. A new context and timer for each would be a tenth of
// the cost of a call, so both are kept until a call is stopped or runs out of time. mu, which is the
// Dispatcher's, guards it.
type stopwatch struct {
	mu     *sync.Mutex
	ctx    context.Context
	cancel context.CancelCauseFunc
	stop   func()
	onEnd  atomic.Pointer[func()]
	// deadline is the current call's, or zero between calls. While armed, the timer fires no later.
	deadline time.Time
	timer    *time.Timer
	armed    bool
}

func newStopwatch(mu *sync.Mutex) *stopwatch {
	w := &stopwatch{mu: mu}
	w.stop = func() { w.interrupt(context.Canceled) }
	w.timer = time.AfterFunc(never, w.check)
	return w
}

// begin sets c's context and Stop. Deadlines must not go back from one call to the next.
func (w *stopwatch) begin(c *Call, deadline time.Time) context.Context {
	if w.ctx == nil || w.ctx.Err() != nil {
		w.ctx, w.cancel = context.WithCancelCause(context.Background())
	}
	if w.deadline = deadline; !w.armed {
		w.armed = true
		w.timer.Reset(time.Until(deadline))
	}
	c.Stop, c.ctx = w.stop, callContext{w.ctx, deadline, &w.onEnd}
	return &c.ctx
}

func (w *stopwatch) end() { w.deadline = time.Time{} }

func (w *stopwatch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	left := time.Until(w.deadline)
	switch w.armed = left > 0; {
	case w.armed:
		w.timer.Reset(left)
	case !w.deadline.IsZero():
		w.interrupt(context.DeadlineExceeded)
	}
}

func (w *stopwatch) interrupt(cause error) {
	w.cancel(cause)
	runOnce(&w.onEnd)
}

func runOnce(slot *atomic.Pointer[func()]) {
	if f := slot.Swap(nil); f != nil {
		(*f)()
	}
}

// callContext is a stopwatch's context as one call sees it. Contexts derived from it end with Canceled,
// whatever the cause.
type callContext struct {
	context.Context
	deadline time.Time
	onEnd    *atomic.Pointer[func()]
}

func (c *callContext) Deadline() (time.Time, bool) { return c.deadline, true }

func (c *callContext) Err() error {
	if c.Context.Err() == nil {
		return nil
	}
	return context.Cause(c.Context)
}

// OnEnd is context.AfterFunc, at no cost for the context that Send was given. f must not block, and a
// call may have only one at a time.
func OnEnd(ctx context.Context, f *func()) Hook {
	call, ok := ctx.(*callContext)
	if !ok {
		return Hook{stop: context.AfterFunc(ctx, *f)}
	}
	if call.onEnd.Store(f); call.Err() != nil {
		runOnce(call.onEnd)
	}
	return Hook{slot: call.onEnd}
}

// Hook is a function that waits for a context to end.
type Hook struct {
	slot *atomic.Pointer[func()]
	stop func() bool
}

// Stop reports whether it kept the function from being run.
func (h Hook) Stop() bool {
	if h.slot == nil {
		return h.stop()
	}
	return h.slot.Swap(nil) != nil
}
