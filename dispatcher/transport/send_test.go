package transport_test

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// brief is the timeout of a call that is never going to be answered.
const brief = 200 * time.Millisecond

// waiter gathers the verdicts of one call, as the scheduler does.
type waiter struct {
	count    int
	verdicts map[uint64]dispatcher.Verdict
	done     context.CancelFunc
}

// Answer implements dispatcher.Answers.
func (a *app) Answer(acked []uint64, failed []dispatcher.Failure) {
	a.mu.Lock()
	defer a.mu.Unlock()
	note := func(id uint64, verdict dispatcher.Verdict) {
		if w := a.open[id]; w != nil {
			if w.verdicts[id] = verdict; len(w.verdicts) == w.count {
				w.done()
			}
		}
	}
	for _, id := range acked {
		note(id, dispatcher.Verdict{Kind: dispatcher.Ack})
	}
	for _, f := range failed {
		note(f.ID, f.Verdict)
	}
}

// sendAll makes one call, and returns the verdict on each delivery.
func (a *app) sendAll(ctx context.Context, timeout time.Duration, deliveries ...dispatcher.Delivery) (verdicts []dispatcher.Verdict) {
	transport := a.transport()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	count := uint64(len(deliveries))
	first := a.lastID.Add(count) - count + 1
	w := &waiter{count: len(deliveries), verdicts: map[uint64]dispatcher.Verdict{}, done: cancel}
	for i := range count {
		deliveries[i].ID = first + i
		a.locked(func() { a.open[first+i] = w })
	}
	reply := transport.Send(ctx, &dispatcher.Request{Deliveries: deliveries}, a)
	a.Answer(reply.Acked, reply.Failed)
	a.locked(func() {
		for i := range count {
			verdict, named := w.verdicts[first+i]
			if !named {
				verdict = reply.Rest
			}
			verdicts = append(verdicts, verdict)
		}
	})
	return verdicts
}

func plain() dispatcher.Delivery { return withValue([]byte("value")) }

func withValue(value []byte) dispatcher.Delivery {
	return dispatcher.Delivery{Record: &record.Record{Topic: "orders", Key: []byte("key"), Value: value}, Attempt: 1}
}

func (a *app) send(d dispatcher.Delivery) dispatcher.Verdict {
	return a.sendAll(a.t.Context(), testkafka.Patience, d)[0]
}

// deliver sends a delivery that has to be acked, and returns what the app got.
func (a *app) deliver(d dispatcher.Delivery) *call {
	a.t.Helper()
	a.want(a.send(d), dispatcher.Ack)
	return a.last()
}

// want requires a verdict of this kind, whose reason has these words and is fit to be stored.
func (a *app) want(got dispatcher.Verdict, kind dispatcher.Kind, words ...string) {
	a.t.Helper()
	if got.Kind != kind || len(got.Reason) > 1024 || !utf8.ValidString(got.Reason) || strings.Contains(got.Reason, "in-the-query") {
		a.t.Fatalf("the verdict is %v (%q), want %v", got.Kind, got.Reason, kind)
	}
	for _, word := range words {
		if !strings.Contains(got.Reason, word) {
			a.t.Errorf("the reason %q lacks %q", got.Reason, word)
		}
	}
}

// awaitAck repeats a call until it is acked.
func (a *app) awaitAck() {
	a.t.Helper()
	testkafka.Eventually(a.t, func() error {
		if got := a.send(plain()); got.Kind != dispatcher.Ack {
			return fmt.Errorf("the verdict is %+v", got)
		}
		return nil
	})
}

// awaitCalls waits until the app has had n calls.
func (a *app) awaitCalls(n int) {
	a.t.Helper()
	testkafka.Eventually(a.t, func() error {
		if calls := a.callCount(); calls < n {
			return fmt.Errorf("the app has had %d calls, want %d", calls, n)
		}
		return nil
	})
}

// timeOut makes calls with a brief timeout until one is not cut short before it is even written, as it
// may be on a loaded machine.
func (a *app) timeOut(d dispatcher.Delivery) (got dispatcher.Verdict) {
	a.t.Helper()
	testkafka.Eventually(a.t, func() error {
		if got = a.sendAll(a.t.Context(), brief, d)[0]; got.Kind == dispatcher.Unreachable || got.Kind == dispatcher.Busy {
			return fmt.Errorf("the verdict is %+v", got)
		}
		return nil
	})
	return got
}

// background starts a call, and returns where its verdict will be.
func (a *app) background(ctx context.Context, d dispatcher.Delivery) <-chan dispatcher.Verdict {
	a.transport()
	verdict := make(chan dispatcher.Verdict, 1)
	go func() { verdict <- a.sendAll(ctx, time.Hour, d)[0] }()
	return verdict
}
