package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
)

func taking(d time.Duration) func(*stored) time.Duration {
	return func(*stored) time.Duration { return d }
}

func TestAnAppWithFewWorkersIsNeverTimedOut(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		policy.Timeout = 2 * time.Second
		for workers, latency := range map[int]time.Duration{1: 50 * time.Millisecond, 4: 100 * time.Millisecond, 16: 400 * time.Millisecond} {
			w := newWorld(t, 1, policy, 4, 0)
			w.app.workers, w.app.latency = workers, taking(latency)
			w.fill(3000, 1000)
			w.solo()
			// The app's own pace, and a twentieth.
			w.run(3150 * latency / time.Duration(workers))
			if w.timeouts > 0 || w.acked < 3000 {
				t.Errorf("%d workers: %d timeouts, %d acks", workers, w.timeouts, w.acked)
			}
		}
	})
}

func TestAnAppThatSlowsDownSuddenlyIsNotKeptTimingOut(t *testing.T) {
	policy := defaults(config.ModeSingle)
	policy.Timeout = 2 * time.Second
	w := newWorld(t, 1, policy, 4, 0)
	w.app.workers, w.app.latency = 1, taking(time.Millisecond)
	w.fill(5000, 1000)
	w.solo()
	w.run(time.Second)
	w.app.latency = taking(50 * time.Millisecond)
	w.run(30 * time.Second)
	settled := w.timeouts
	w.run(4 * time.Minute)
	if w.check(); w.timeouts != settled || len(w.dead) > 0 {
		t.Errorf("%d more timeouts, %d dead letters", w.timeouts-settled, len(w.dead))
	}
}

func TestAHealthyAppReachesTheCeilingWithinAFewRounds(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		const ceiling, rounds = 200, 3
		policy.Concurrency.Max = ceiling
		for _, latency := range []time.Duration{time.Millisecond, 10 * time.Second, 20 * time.Second} {
			w := newWorld(t, 1, policy, 4, 0)
			w.app.latency = func(*stored) time.Duration { return latency - time.Duration(w.rng.Int64N(int64(latency/10))) }
			w.fill(30_000, 30_000)
			m := w.follow()
			w.run(rounds*latency - latency/2)
			running := 0
			for _, p := range m.pending {
				running += len(slices.DeleteFunc(slices.Clone(p.answered), func(answered bool) bool { return answered }))
			}
			if running < ceiling {
				t.Errorf("at %s: %d running in round %d", latency, running, rounds)
			}
		}
	})
}

func TestConcurrencyMinIsTheStartAndTheFloor(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		policy.Timeout, policy.Concurrency.Min, policy.Concurrency.Max = 2*time.Second, 50, 100
		w := newWorld(t, 1, policy, 1, 0)
		w.app.workers, w.app.latency = 1, taking(time.Second)
		w.fill(5000, 5000)
		m := w.solo()
		if got := m.sched.Stats(w.now); got.InFlight != 50 {
			t.Errorf("%d in flight at the start", got.InFlight)
		}
		if w.run(time.Minute); w.timeouts == 0 || m.sched.Stats(w.now).Limit < 50 {
			t.Errorf("the limit is %d after %d timeouts", m.sched.Stats(w.now).Limit, w.timeouts)
		}
	})
}

func TestAnAppThatShedsLoadGetsLittleMoreThanItTakes(t *testing.T) {
	w := newWorld(t, 1, defaults(config.ModeSingle), 1, 0)
	shed, freeAt := map[*stored]bool{}, make([]time.Time, 4)
	w.app.answer = only(dispatcher.Busy, func(r *stored) bool { return shed[r] })
	w.app.latency = func(r *stored) time.Duration {
		i := slices.IndexFunc(freeAt, func(at time.Time) bool { return !at.After(w.now) })
		if shed[r] = i < 0; shed[r] {
			return time.Millisecond
		}
		freeAt[i] = w.now.Add(20 * time.Millisecond)
		return 20 * time.Millisecond
	}
	w.fill(6000, 6000)
	w.follow()
	if w.run(25 * time.Second); w.acked < 4500 || len(w.calls) > 3*w.acked {
		t.Errorf("%d acks of the 5,000 that the app can give, in %d calls", w.acked, len(w.calls))
	}
}

func TestRecordsThatHangAgainAndAgainLeaveRoomForOthers(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		policy.Retry.Attempts = 0
		w := newWorld(t, 1, policy, 1, 0)
		hanging := w.fill(3, 3)
		w.app.latency = func(r *stored) time.Duration {
			if slices.Contains(hanging, r) {
				return time.Hour
			}
			return time.Millisecond
		}
		w.solo()
		w.run(10 * time.Minute)
		for range 100 {
			r := w.produce(0, nil)
			w.fetchAll()
			if w.run(1700 * time.Millisecond); !r.over {
				t.Fatalf("at %s a new record waits behind those that hang", w.elapsed())
			}
		}
	})
}

func TestBatchesShrinkToWhatTheAppAccepts(t *testing.T) {
	w := newWorld(t, 1, defaults(config.ModeBatch), 2, 0)
	w.app.maxBody = 10_000
	records := w.fill(20_000, 5000)
	records[99].size = 20_000
	w.history.Bad(records[99].id)
	m := w.solo()
	w.run(5 * time.Second)
	w.check()
	w.wantDead(records[99], record.TooLarge)
	if stats := m.sched.Stats(w.now); stats.Calls > 500 {
		t.Errorf("%d calls, where 200 would do", stats.Calls)
	}
}

func TestOnlyTheRecordAtFaultInAFailedBatchIsCharged(t *testing.T) {
	for _, runs := range []bool{false, true} {
		policy := defaults(config.ModeBatch)
		policy.Batch.KeyRuns = runs
		w := newWorld(t, 1, policy, 1, 0)
		records := w.fill(5000, 500)
		w.app.answer, w.app.wholeCalls = only(dispatcher.Reject, is(records[2345])), true
		w.solo()
		w.run(3 * time.Second)
		w.check()
		w.wantDead(records[2345], record.Rejected)
		if i := slices.IndexFunc(records, func(r *stored) bool { return r.attempt != 1 && w.dead[r].Cause == "" }); i >= 0 {
			t.Errorf("%v was charged", records[i].id)
		}
	}
}

func TestABatchWaitsForMoreOnlyUpToMaxWait(t *testing.T) {
	policy := defaults(config.ModeBatch)
	policy.Batch.MaxWait = time.Second
	w := newWorld(t, 1, policy, 1, 0)
	w.solo()
	for range 5 {
		w.produce(0, nil)
		w.fetchAll()
		w.run(300 * time.Millisecond)
	}
	if w.run(time.Second); len(w.calls) != 2 || len(w.calls[0]) != 4 {
		t.Errorf("got calls %v", w.calls)
	}
}

func TestABacklogsChunksFillWholeBatchesAndALoneRecordDoesNotWait(t *testing.T) {
	policy := defaults(config.ModeBatch)
	w := newWorld(t, 1, policy, 1, 0)
	w.app.latency = func(*stored) time.Duration { return 50 * time.Microsecond }
	w.solo()
	w.fill(20_000, 20_000)
	w.fetchAll()
	w.run(time.Second)
	for _, c := range []struct{ chunks, records, calls int }{{10, 100, 2}, {10, 1, 10}} {
		w.calls = nil
		for range c.chunks {
			for range c.records {
				w.produce(0, nil)
			}
			w.logs[0].owner.fetch(c.records)
			w.run(200 * time.Microsecond)
		}
		if len(w.calls) != c.calls {
			t.Errorf("%d chunks of %d records made %d calls", c.chunks, c.records, len(w.calls))
		}
		w.run(time.Second)
	}
	w.check()
}

func TestTheOldestReadyRecordGoesFirst(t *testing.T) {
	policy := defaults(config.ModeSingle)
	policy.Concurrency.Max = 1
	w := newWorld(t, 1, policy, 1, 0)
	records := w.fill(100, 7)
	w.solo()
	if w.run(time.Second); !slices.Equal(slices.Concat(w.calls...), records) {
		t.Error("one call at a time did not follow the log")
	}
}

func TestTheRateLimitHoldsInEveryMode(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		policy.RateLimit = 200
		w := newWorld(t, 1, policy, 2, 0)
		m := w.solo()
		w.run(time.Minute)
		w.fill(5000, 500)
		w.fetchAll()
		if w.run(10 * time.Second); w.acked < 1990 || w.acked > 2012 || !m.sched.Stats(w.now).RateLimited {
			t.Errorf("%d records in 10 s", w.acked)
		}
	})
}

func TestKeepLatestDeliversEachKeysLastValueInFewCalls(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		policy.KeepLatest = true
		w := newWorld(t, 1, policy, 2, 0)
		records := w.fill(5000, 50)
		m := w.solo()
		w.run(time.Second)
		w.check()
		if skipped := m.sched.Stats(w.now).Skipped[record.Superseded]; w.acked > 100 || int(skipped) != 5000-w.acked {
			t.Errorf("%d acked, %d skipped", w.acked, skipped)
		}
		if i := slices.IndexFunc(records[4950:], func(r *stored) bool { return !r.over }); i >= 0 {
			t.Errorf("the last value of key %d was not delivered", i)
		}
	})
}

func TestMaxAgeIsJudgedWhenARecordsTurnComes(t *testing.T) {
	policy := defaults(config.ModeSingle)
	policy.MaxAge = 3500 * time.Millisecond
	w := newWorld(t, 1, policy, 1, 0)
	w.app.latency = taking(time.Second)
	w.fill(10, 1)
	m := w.solo()
	w.run(time.Minute)
	if w.check(); w.acked != 4 || m.sched.Stats(w.now).Skipped[record.TooOld] != 6 {
		t.Errorf("%d acked", w.acked)
	}
}

func TestTheHottestKeyIsFoundAmongMany(t *testing.T) {
	w := newWorld(t, 1, defaults(config.ModeSingle), 1, 0)
	for range 10 {
		w.fill(1400, 1400)
		for range 600 {
			w.produce(0, []byte("hot"))
		}
	}
	hot := w.solo().sched.Stats(w.now).HotKeys
	if len(hot) == 0 || string(hot[0].Key) != "hot" || hot[0].Share < 0.2 || hot[0].Share > 0.4 || hot[0].Waiting != 5999 {
		t.Errorf("got %+v", hot)
	}
}
