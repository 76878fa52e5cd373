package dispatcher_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
)

func defaults(mode string) dispatcher.Policy {
	return dispatcher.Policy{
		Mode: mode, Ordering: config.OrderKey, Timeout: 30 * time.Second, MaxRequest: 4 << 20,
		Concurrency: config.Concurrency{Max: 256, PerKey: 1}, Batch: config.Batch{MaxRecords: 500},
		Retry: config.Retry{Attempts: 8, Backoff: time.Second, MaxBackoff: time.Minute, OutageGuard: true},
	}
}

func verdict(kind dispatcher.Kind) dispatcher.Verdict {
	return dispatcher.Verdict{Kind: kind, Reason: kind.String()}
}

// rig is a real Dispatcher between a scripted transport and a scripted diverter, on synctest's clock.
type rig struct {
	dispatcher.Transport
	*dispatcher.Dispatcher
	part   *dispatcher.Partition
	send   func(context.Context, *dispatcher.Request) dispatcher.Reply
	divert func(context.Context) error

	mu       sync.Mutex
	finished []int64
	log      bytes.Buffer
}

func (r *rig) Send(ctx context.Context, req *dispatcher.Request, _ dispatcher.Answers) dispatcher.Reply {
	return r.send(ctx, req)
}
func (r *rig) Size(*record.Record) int                { return 1 }
func (r *rig) Failed(*record.Record, record.Failures) {}
func (r *rig) Close() error                           { return nil }
func (r *rig) Divert(ctx context.Context, _ *record.Record, _ record.Diversion, _ *dispatcher.Trace) (record.Place, error) {
	return record.Place{}, r.divert(ctx)
}

func (r *rig) Finished(record *record.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finished = append(r.finished, record.Offset)
}

func (r *rig) want(t *testing.T, offsets ...int64) {
	t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.finished, offsets) {
		t.Fatalf("finished %v, want %v", r.finished, offsets)
	}
}

// start adds one record for each key. The bubble's end checks that Close leaves no goroutine.
func (r *rig) start(t *testing.T, mode string, keys ...string) {
	t.Helper()
	r.Dispatcher = dispatcher.New(defaults(mode), dispatcher.Options{Transport: r, Diverter: r, Log: slog.New(slog.NewTextHandler(&r.log, nil))})
	t.Cleanup(r.Dispatcher.Close)
	r.part = r.Open(r)
	records := make([]*record.Record, len(keys))
	for i, key := range keys {
		records[i] = &record.Record{Offset: int64(i), Key: []byte(key)}
	}
	r.Add(r.part, records)
}

// ackAfter acks after a while, and hangs on the offsets given.
func ackAfter(d time.Duration, hanging ...int64) func(context.Context, *dispatcher.Request) dispatcher.Reply {
	return func(ctx context.Context, req *dispatcher.Request) dispatcher.Reply {
		answer := time.After(d)
		if slices.Contains(hanging, req.Deliveries[0].Offset) {
			answer = nil
		}
		select {
		case <-answer:
			return dispatcher.Reply{Rest: verdict(dispatcher.Ack)}
		case <-ctx.Done():
			return dispatcher.Reply{Rest: verdict(dispatcher.Timeout)}
		}
	}
}

func TestDrainWaitsForCallsInFlightAndStartsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{send: ackAfter(time.Second)}
		r.start(t, config.ModeSingle, "a", "a")
		r.want(t)
		if !r.Drain(t.Context(), r.part) {
			t.Error("the drain gave up")
		}
		time.Sleep(time.Minute)
		r.want(t, 0)
	})
}

func TestADrainThatRunsOutOfTimeCancelsItsCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{send: ackAfter(2 * time.Second)}
		r.start(t, config.ModeSingle, "a")
		r.want(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if r.Drain(ctx, r.part) {
			t.Error("the drain claims to be complete")
		}
		if r.want(t); r.Pulse().InFlight != 0 {
			t.Error("the call goes on")
		}
	})
}

// A worker keeps its context and timer between calls, and none of that may show.
func TestEachCallGetsItsWholeTimeoutAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timeout := defaults(config.ModeSingle).Timeout
		hangs := 0
		r := &rig{send: func(ctx context.Context, req *dispatcher.Request) dispatcher.Reply {
			began, ended := time.Now(), make(chan struct{})
			end := func() { close(ended) }
			hook := dispatcher.OnEnd(ctx, &end)
			if deadline, _ := ctx.Deadline(); deadline.Sub(began) != timeout || ctx.Err() != nil {
				t.Errorf("a call begins with %v left and %v", deadline.Sub(began), ctx.Err())
			}
			if d := req.Deliveries[0]; d.Offset%2 == 0 || d.Attempt > 1 {
				if time.Sleep(timeout * 2 / 3); !hook.Stop() {
					t.Error("a call was ended early")
				}
				return dispatcher.Reply{Rest: verdict(dispatcher.Ack)}
			}
			<-ended
			<-ctx.Done()
			if hangs++; time.Since(began) != timeout || !errors.Is(ctx.Err(), context.DeadlineExceeded) || hook.Stop() {
				t.Errorf("a call that hung ended after %v with %v", time.Since(began), ctx.Err())
			}
			return dispatcher.Reply{Rest: verdict(dispatcher.Timeout)}
		}}
		r.start(t, config.ModeSingle, "a", "a", "a", "a", "a")
		time.Sleep(time.Hour)
		if r.want(t, 0, 1, 2, 3, 4); hangs != 2 {
			t.Errorf("%d calls hung", hangs)
		}
	})
}

func TestAKeyWaitsUntilItsDeadLetterIsConfirmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		works := time.Now().Add(time.Hour)
		r := &rig{send: ackAfter(time.Second, 0), divert: func(context.Context) error {
			if time.Now().Before(works) {
				return errors.New("refused")
			}
			return nil
		}}
		r.start(t, config.ModeSingle, "a", "a", "b")
		time.Sleep(59 * time.Minute)
		r.want(t, 2)
		time.Sleep(2 * time.Minute)
		r.want(t, 2, 0, 1)
	})
}

func TestAnOperatorCanSkipARecordWhereverItIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{send: ackAfter(time.Second, 0), divert: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }}
		r.start(t, config.ModeSingle, "a", "a", "a")
		if err := r.Skip(t.Context(), r.part, 1, true); err != nil {
			t.Fatal(err)
		}
		r.want(t, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := r.Skip(ctx, r.part, 0, false); err == nil {
			t.Fatal("a dead letter that the broker never took is reported as done")
		}
		r.want(t, 1)
		if err := r.Skip(t.Context(), r.part, 0, true); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * time.Second)
		r.want(t, 1, 0, 2)
		if err := r.Skip(t.Context(), r.part, 2, true); !errors.Is(err, dispatcher.ErrNotHeld) {
			t.Errorf("skipping a finished record: %v", err)
		}
	})
}

func TestABatchAnswerAcksOnlyItsOwnRecordsAndNoneThatItAlsoFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{send: func(_ context.Context, req *dispatcher.Request) dispatcher.Reply {
			if req.Deliveries[0].ID > 1 {
				return dispatcher.Reply{Acked: []uint64{0, 1, 2, 3, 1 << 63}}
			}
			return dispatcher.Reply{Acked: []uint64{1, 1, 2}, Failed: []dispatcher.Failure{{ID: 2, Verdict: verdict(dispatcher.Retry)}}}
		}}
		r.start(t, config.ModeBatch, "a", "b", "c")
		time.Sleep(time.Hour)
		r.want(t, 0)
	})
}

func TestAnOutageIsLoggedWithoutAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{send: func(context.Context, *dispatcher.Request) dispatcher.Reply {
			return dispatcher.Reply{Rest: dispatcher.Verdict{Kind: dispatcher.Misrouted, Reason: "404\nforged"}}
		}}
		keys := make([]string, 1000)
		for i := range keys {
			keys[i] = strconv.Itoa(i)
		}
		r.start(t, config.ModeSingle, keys...)
		time.Sleep(10 * time.Second)
		r.Dispatcher.Close()
		log := r.log.String()
		if strings.Count(log, "the app is failing, not the records") != 1 || strings.Count(log, "\n") > 12 || !strings.Contains(log, `404\nforged`) {
			t.Errorf("the log reads:\n%s", log)
		}
	})
}
