package simulation

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/promise"
)

func inEveryMode(t *testing.T, test func(t *testing.T, policy dispatcher.Policy)) {
	t.Helper()
	t.Parallel()
	for _, mode := range []string{config.ModeSingle, config.ModeBatch, config.ModeStream} {
		t.Run(mode, func(t *testing.T) { test(t, defaults(mode)) })
	}
}

// only makes the app give one kind of verdict on the records that match, and ack the rest.
func only(kind dispatcher.Kind, match func(*stored) bool) func(*stored) dispatcher.Verdict {
	return func(r *stored) dispatcher.Verdict {
		if match(r) {
			return verdict(kind)
		}
		return verdict(dispatcher.Ack)
	}
}

func is(want *stored) func(*stored) bool { return func(r *stored) bool { return r == want } }

func (w *world) wantDead(want *stored, cause record.Cause) {
	w.t.Helper()
	if len(w.dead) != 1 || w.dead[want].Cause != cause {
		w.t.Fatalf("want only %v dead, as %s; got %d: %+v", want.id, cause, len(w.dead), w.dead[want])
	}
}

// traffic is a topic's rate and number of keys.
type traffic struct{ perSecond, keys int }

// Each outage lasts for ten minutes, or comes and goes for three, while records keep coming.
func TestAnOutageCostsNoGoodRecordAndEndsAtOnce(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		for _, kind := range []dispatcher.Kind{dispatcher.Retry, dispatcher.Misrouted, dispatcher.Timeout, dispatcher.Broken, dispatcher.Reject, dispatcher.Busy} {
			for _, load := range []traffic{{1, 1}, {1, 2}, {1, 1000}, {20, 3}, {50, 100_000}} {
				for _, phase := range []time.Duration{10 * time.Minute, 5 * time.Second, 700 * time.Millisecond} {
					// One key alone cannot be told from a bad record, once the outage outlasts its retries.
					if load.keys > 1 || phase < time.Minute && kind != dispatcher.Timeout || kind == dispatcher.Reject {
						t.Run(fmt.Sprint(kind, load, phase), func(t *testing.T) { playOutage(t, policy, kind, load, phase) })
					}
				}
			}
		}
	})
}

func playOutage(t *testing.T, policy dispatcher.Policy, kind dispatcher.Kind, load traffic, phase time.Duration) {
	t.Helper()
	w := newWorld(t, 1, policy, min(load.keys, 2), promise.MaxTrickle)
	w.app.survives = true
	w.app.latency = func(*stored) time.Duration { return time.Duration(w.rng.ExpFloat64() * float64(3*time.Millisecond)) }
	length := max(phase, 3*time.Minute)
	w.follow()
	w.feed(load.perSecond, length+time.Minute, func(i int) { w.produceOn(i % load.keys) })
	w.run(10*time.Second + 500*time.Millisecond)

	for end, v := w.now.Add(length), verdict(kind); w.now.Before(end); {
		w.app.outage = nil
		w.run(phase % time.Minute)
		w.app.outage = &v
		w.run(min(phase, 3*time.Second))
		calls, rest := len(w.calls), max(phase-3*time.Second, 0)
		// Calls that hang show an outage only once they time out.
		if w.run(rest); float64(len(w.calls)-calls) > 11*rest.Seconds() && (kind != dispatcher.Timeout || phase > policy.Timeout) {
			t.Fatalf("the failing app got %d calls in %s", len(w.calls)-calls, rest)
		}
	}

	w.app.outage = nil
	recovery := 5 * time.Second
	if kind == dispatcher.Timeout {
		// A key, and its slot, is free only once the call that hangs has timed out.
		recovery += policy.Timeout
	}
	// What has piled up on few keys takes one call after another.
	recovery += time.Duration(max(load.perSecond/load.keys, 1)) * length / 200
	produced := slices.Concat(w.logs[0].records, w.logs[len(w.logs)-1].records)
	if load.keys > 1 {
		w.run(recovery)
		if late := slices.DeleteFunc(produced, func(r *stored) bool { return r.over }); len(late) > 0 {
			t.Errorf("%d records, such as %v, are not finished %s after the app recovered", len(late), late[0].id, recovery)
		}
	}
	w.run(5 * time.Minute)
	if w.check(); len(w.dead) > 0 && kind != dispatcher.Reject {
		t.Errorf("%d dead letters", len(w.dead))
	}
}

func TestAnOutageInFullFlowCausesNoDeadLettersAndFewCalls(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		policy.Retry.Attempts, policy.Retry.Backoff = 2, 100*time.Millisecond
		for _, kind := range []dispatcher.Kind{dispatcher.Retry, dispatcher.Misrouted, dispatcher.Busy, dispatcher.Reject} {
			for _, keys := range []int{20, 20_000} {
				w := newWorld(t, 1, policy, 4, 0)
				w.app.latency = func(*stored) time.Duration { return time.Duration(w.rng.ExpFloat64() * float64(10*time.Millisecond)) }
				w.fill(min(400*keys, 30_000), keys)
				m := w.follow()
				w.run(100 * time.Millisecond)
				w.app.outage = new(verdict(kind))
				w.run(3 * time.Second)
				calls := len(w.calls)
				w.run(time.Minute)
				if health := m.sched.Stats(w.now).Health; health == dispatcher.Healthy || len(w.calls)-calls > 610 {
					t.Errorf("%s on %d keys: the app is %s and got %d calls in a minute", kind, keys, health, len(w.calls)-calls)
				}
				w.app.outage = nil
				w.run(45 * time.Second)
				w.check()
			}
		}
	})
}

func TestOneAckInTheMiddleOfAnOutageCostsNoGoodRecord(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		w := newWorld(t, 1, policy, 1, 0)
		w.app.outage = new(verdict(dispatcher.Retry))
		w.fill(50, 50)
		w.solo()
		w.run(time.Minute)
		w.app.outage, w.app.answer = nil, only(dispatcher.Retry, func(r *stored) bool { return r.key != nil })
		w.produce(0, nil)
		w.fetchAll()
		if w.run(10 * time.Minute); w.acked != 1 || len(w.dead) > 0 {
			t.Errorf("%d dead letters, after %d acks", len(w.dead), w.acked)
		}
	})
}

// For as long as a call takes, a quarter of the answers are acks from before the outage.
func TestAcksStillUnderWayDoNotHideTheStartOfAnOutage(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		for kind, attempts := range map[dispatcher.Kind]int{dispatcher.Reject: 8, dispatcher.Retry: 1} {
			policy.Retry.Attempts = attempts
			w := newWorld(t, 1, policy, 4, 0)
			w.fill(50_000, 50_000)
			w.solo()
			w.run(70 * time.Millisecond)
			underWay := map[*stored]bool{}
			for _, call := range w.calls {
				for _, r := range call {
					underWay[r] = w.rng.IntN(4) == 0
				}
			}
			w.app.answer = only(kind, func(r *stored) bool { return !underWay[r] })
			if w.run(5 * time.Second); len(w.dead) > 0 || w.acked == 0 || w.acked == 50_000 {
				t.Errorf("%s: %d dead letters, after %d acks", kind, len(w.dead), w.acked)
			}
		}
	})
}

// The calls that would show the outage take as long as any other.
func TestASlowAppsOutageIsNotHiddenByAcksStillUnderWay(t *testing.T) {
	w := newWorld(t, 1, defaults(config.ModeSingle), 4, 0)
	w.app.latency = func(*stored) time.Duration { return 3*time.Second + time.Duration(w.rng.Int64N(int64(2*time.Second))) }
	w.fill(20_000, 20_000)
	w.solo()
	w.run(time.Minute)
	spared := map[*stored]bool{}
	for _, call := range w.calls {
		spared[call[0]] = w.rng.IntN(2) == 0
	}
	w.app.answer = only(dispatcher.Reject, func(r *stored) bool { return !spared[r] })
	if w.run(30 * time.Second); len(w.dead) > 0 {
		t.Errorf("%d dead letters", len(w.dead))
	}
}

// A drain sends none of the later calls whose failures would show the outage.
func TestAnOutageThatBeginsWithADrainIsLeftToTheNextOwner(t *testing.T) {
	w := newWorld(t, 1, defaults(config.ModeSingle), 1, 0)
	w.fill(5000, 5000)
	w.solo()
	w.run(72 * time.Millisecond)
	failing := map[*stored]bool{}
	for i, call := range slices.Backward(w.calls) {
		failing[call[0]] = (len(w.calls)-1-i)%4 > 0
	}
	w.app.answer = only(dispatcher.Reject, func(r *stored) bool { return failing[r] && r.tries == 1 })
	w.logs[0].owner.revoke(w.newMember)
	if w.run(time.Hour); len(w.dead) > 0 {
		t.Errorf("%d dead letters", len(w.dead))
	}
	w.check()
}

func TestRejectsOfASteadyTrickleCauseNoDeadLetters(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		w := newWorld(t, 1, policy, 1, 0)
		w.app.latency = taking(time.Millisecond)
		w.solo()
		for i := range 100 {
			if v := verdict(dispatcher.Reject); i == 50 {
				w.app.outage = &v
			}
			w.produce(0, []byte{byte(i)})
			w.fetchAll()
			w.run(100 * time.Millisecond)
		}
		w.app.outage = nil
		w.run(time.Minute)
		w.check()
	})
}

func TestARejectIsDeadLetteredPromptlyOnceItHasRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		records, keys int
		others, took  time.Duration
	}{
		"alone":            {records: 1, keys: 1, took: 2050 * time.Millisecond},
		"ahead of its key": {records: 3, keys: 1, took: 2050 * time.Millisecond},
		"among quick acks": {records: 20_000, keys: 20_000, others: 10 * time.Millisecond, took: 50 * time.Millisecond},
		"among slow calls": {records: 5, keys: 5, others: 20 * time.Second, took: 2050 * time.Millisecond},
	} {
		w := newWorld(t, 1, defaults(config.ModeSingle), 1, 0)
		bad := w.fill(c.records, c.keys)[0]
		w.app.answer = only(dispatcher.Reject, is(bad))
		w.app.latency = func(r *stored) time.Duration {
			if r == bad {
				return 10 * time.Millisecond
			}
			return c.others
		}
		w.solo()
		w.run(c.took)
		if w.wantDead(bad, record.Rejected); bad.tries != 2 {
			t.Errorf("%s: %d tries", name, bad.tries)
		}
	}
}

func TestWithoutTheGuardAnOutageIsTakenAtItsWord(t *testing.T) {
	policy := defaults(config.ModeSingle)
	policy.Retry.OutageGuard = false
	w := newWorld(t, 1, policy, 1, 100)
	v := verdict(dispatcher.Reject)
	w.app.outage = &v
	w.fill(100, 10)
	w.solo()
	w.run(time.Second)
	w.check()
}

func TestAnAbsentAppCostsNoAttempts(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		w := newWorld(t, 1, policy, 2, 0)
		m := w.solo()
		m.downUntil = w.now.Add(time.Hour)
		records := w.fill(100, 10)
		w.fetchAll()
		w.run(time.Hour + time.Second)
		w.check()
		for _, r := range records {
			if r.attempt != 1 {
				t.Fatalf("%v arrived as attempt %d", r.id, r.attempt)
			}
		}
	})
}

func TestAnAppThatBreaksEveryCallCausesNoDeadLetters(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		w := newWorld(t, 1, policy, 2, 0)
		w.fill(1000, 50)
		w.solo()
		w.run(10 * time.Millisecond)
		v := verdict(dispatcher.Broken)
		w.app.outage = &v
		w.run(time.Hour)
		w.app.outage = nil
		w.run(2 * time.Minute)
		w.check()
	})
}

func TestAFewBusyKeysDoNotSlowTheRest(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		for name, busy := range map[string]func(*stored) bool{
			"scattered": func(r *stored) bool { return r.key[len(r.key)-1] == '7' },
			"in a row":  func(r *stored) bool { return len(r.key) < 3 },
		} {
			w := newWorld(t, 1, policy, 1, 0)
			w.app.answer = only(dispatcher.Busy, busy)
			w.fill(10_000, 1000)
			w.solo()
			if w.run(3 * time.Second); w.acked != 9000 {
				t.Errorf("%s: %d of 9000 records acked after 3 s", name, w.acked)
			}
			w.app.answer = nil
			w.run(time.Minute)
			w.check()
		}
	})
}

func TestFastFailuresAmongSlowAcksAreNoOutage(t *testing.T) {
	w := newWorld(t, 1, defaults(config.ModeSingle), 1, 0)
	bad := func(r *stored) bool { return r.id.Offset%20 == 0 }
	w.app.answer = only(dispatcher.Reject, bad)
	w.app.latency = func(r *stored) time.Duration {
		if bad(r) {
			return time.Millisecond
		}
		return 100 * time.Millisecond
	}
	good := len(slices.DeleteFunc(w.fill(10_000, 10_000), bad))
	w.solo()
	if w.run(6 * time.Second); w.acked != good {
		t.Errorf("%d of %d acks after 6 s", w.acked, good)
	}
	// The last bad records have no ack after them yet.
	w.produce(0, nil)
	w.fetchAll()
	w.run(3 * time.Second)
	w.check()
}

func TestBadRecordsThatOneAnswerNamesAmongAcksNeedNoFurtherAck(t *testing.T) {
	w := newWorld(t, 1, defaults(config.ModeBatch), 1, 0)
	w.app.answer = only(dispatcher.Retry, func(r *stored) bool { return r.key[0] < '3' })
	w.fill(8, 8)
	w.solo()
	w.run(3 * time.Minute)
	w.check()
}

func TestALoneBadRecordIsDeadLetteredOnSchedule(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		w := newWorld(t, 1, policy, 1, 0)
		bad := w.fill(1, 1)[0]
		w.app.answer = only(dispatcher.Retry, is(bad))
		w.solo()
		// The waits are 1, 2, 4, 8, 16, 32 and 60 s, less up to a fifth.
		if w.run(98 * time.Second); len(w.dead) > 0 {
			t.Fatal("dead-lettered early")
		}
		w.run(26 * time.Second)
		w.wantDead(bad, record.Exhausted)
		if bad.tries != 8 || bad.attempt != 8 || w.dead[bad].Attempts != 8 {
			t.Errorf("%d tries, the last as attempt %d: %+v", bad.tries, bad.attempt, w.dead[bad])
		}
	})
}

func TestBadRecordsThatAreAllThereIsWaitForAnAck(t *testing.T) {
	w := newWorld(t, 1, defaults(config.ModeSingle), 1, 0)
	w.app.answer = only(dispatcher.Reject, func(r *stored) bool { return r.key != nil })
	w.fill(20, 20)
	w.follow()
	if w.run(time.Hour); len(w.dead) > 0 {
		t.Errorf("%d dead letters with no ack", len(w.dead))
	}
	w.feed(1, 3*time.Second, func(int) { w.produce(0, nil) })
	w.run(4 * time.Second)
	w.check()
}

// Each key soon waits at a bad record, so that no ack can come until one of those is a dead letter.
func TestABacklogWithBadRecordsOnEveryKeyDrains(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		for _, kind := range []dispatcher.Kind{dispatcher.Retry, dispatcher.Reject} {
			for _, keys := range []int{2, 10, 100} {
				w := newWorld(t, 1, policy, 1, 0)
				bad := map[*stored]bool{}
				for _, r := range w.fill(400*keys, keys) {
					bad[r] = w.rng.IntN(100) == 0
				}
				w.app.answer = only(kind, func(r *stored) bool { return bad[r] })
				w.follow()
				w.run(time.Hour)
				w.check()
			}
		}
	})
}

// Every key can be at such a record after a backlog, since each runs until it meets one.
func TestRecordsThatFailOnceAreNotStarvedByOthersThatWill(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		for name, app := range map[string]func(*stored) dispatcher.Verdict{
			"first attempt": only(dispatcher.Retry, func(r *stored) bool { return r.attempt == 1 }),
			"first try":     only(dispatcher.Retry, func(r *stored) bool { return r.tries == 1 }),
			"busy at first": only(dispatcher.Busy, func(r *stored) bool { return r.tries == 1 }),
		} {
			w := newWorld(t, 1, policy, 1, 0)
			w.app.answer = app
			w.fill(250, 250)
			w.solo()
			if w.run(30 * time.Second); w.acked != 250 {
				t.Fatalf("%s: %d of 250 records acked after 30 s", name, w.acked)
			}
			w.check()
		}
	})
}

func TestAMisroutedRecordCountsOnlyWhileOthersAreAcked(t *testing.T) {
	w := newWorld(t, 1, defaults(config.ModeSingle), 1, 0)
	bad := w.fill(1, 1)[0]
	w.app.answer = only(dispatcher.Misrouted, is(bad))
	w.solo()
	if w.run(time.Hour); bad.attempt != 1 {
		t.Fatalf("attempt %d with no ack in sight", bad.attempt)
	}
	for range 20 {
		w.produce(0, nil)
		w.fetchAll()
		w.run(30 * time.Second)
	}
	w.wantDead(bad, record.Exhausted)
}

func TestARecordThatKillsTheAppOrAWorkerIsTheOnlyDeadLetter(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		for i := range 24 {
			runs, moving, survives, keys := i&1 > 0, i&2 > 0, i&4 > 0, []int{1, 3, 1000}[i/8]
			t.Run(fmt.Sprintf("runs=%v,moving=%v,survives=%v,keys=%d", runs, moving, survives, keys), func(t *testing.T) {
				policy.Batch.KeyRuns = runs
				w := newWorld(t, 1, policy, 1, 0)
				killer := w.fill(1200, keys)[777]
				w.history.Bad(killer.id)
				w.app.answer, w.app.survives = only(dispatcher.Broken, is(killer)), survives
				w.solo()
				for w.acked < 1199 || len(w.dead) == 0 {
					if w.elapsed() > 5*time.Minute {
						t.Fatalf("%d acks and %d dead letters after five minutes", w.acked, len(w.dead))
					}
					if w.run(700 * time.Millisecond); moving {
						w.logs[0].owner.revoke(w.newMember)
					}
				}
				w.check()
				w.wantDead(killer, record.Crashed)
			})
		}
	})
}

// An app that runs out of memory takes a while to die, and other records keep coming meanwhile.
func TestARecordThatKillsTheAppSlowlyIsTheOnlyDeadLetter(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		for _, perSecond := range []int{1, 5, 200} {
			w := newWorld(t, 1, policy, 1, 0)
			killer := w.produce(0, []byte("killer"))
			w.history.Bad(killer.id)
			w.app.answer = only(dispatcher.Broken, is(killer))
			w.app.latency = func(r *stored) time.Duration {
				if r == killer {
					return 2 * time.Second
				}
				return 50 * time.Millisecond
			}
			w.follow()
			w.feed(perSecond, time.Minute, func(i int) { w.produceOn(i % 100) })
			w.run(40 * time.Second)
			w.wantDead(killer, record.Crashed)
			w.run(time.Minute)
			w.check()
		}
	})
}

// Members take turns far more often than the record is due.
func TestWaitsOutlastHandovers(t *testing.T) {
	inEveryMode(t, func(t *testing.T, defaults dispatcher.Policy) {
		for name, c := range map[string]struct {
			retry     config.Retry
			answer    dispatcher.Verdict
			tries     int
			deadAfter time.Duration
		}{
			"backoff":     {config.Retry{Attempts: 4, Backoff: time.Hour, MaxBackoff: time.Hour}, verdict(dispatcher.Retry), 4, 144 * time.Minute},
			"max_elapsed": {config.Retry{Attempts: 1 << 30, Backoff: time.Hour, MaxBackoff: time.Hour, MaxElapsed: 90 * time.Minute}, verdict(dispatcher.Retry), 3, 90 * time.Minute},
			"Retry-After": {defaults.Retry, dispatcher.Verdict{Kind: dispatcher.Busy, RetryAfter: time.Hour}, 4, 0},
		} {
			policy := defaults
			policy.Retry, policy.Retry.OutageGuard = c.retry, true
			w := newWorld(t, 1, policy, 1, 0)
			bad := w.fill(10, 10)[5]
			w.app.answer = func(r *stored) dispatcher.Verdict {
				return map[bool]dispatcher.Verdict{true: c.answer, false: verdict(dispatcher.Ack)}[r == bad]
			}
			w.solo()
			for w.elapsed() < 200*time.Minute {
				if w.run(30 * time.Second); len(w.dead) > 0 && w.elapsed() < c.deadAfter {
					t.Fatalf("%s: a dead letter after %s", name, w.elapsed())
				}
				w.logs[0].owner.revoke(w.newMember)
			}
			if dead := len(w.dead) == 1; bad.tries != c.tries || dead != (c.deadAfter > 0) {
				t.Errorf("%s: %d tries, %d dead letters", name, bad.tries, len(w.dead))
			}
		}
	})
}

func TestStrictOrderDeadLettersNothing(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		policy.Retry.Attempts = 0
		w := newWorld(t, 1, policy, 1, 0)
		records := w.fill(100, 10)
		records[1].size = 5 << 20
		w.app.answer = only(dispatcher.Permanent, is(records[0]))
		w.history.Stuck(records[0].id)
		w.history.Stuck(records[1].id)
		m := w.solo()
		w.run(time.Hour)
		w.check()
		troubled := m.sched.Stats(w.now).Troubled
		if len(w.dead) > 0 || w.acked != 80 || len(troubled) != 2 || troubled[0].Behind != 9 || troubled[1].State != "stuck" {
			t.Errorf("%d dead, %d acked, troubled: %+v", len(w.dead), w.acked, troubled)
		}
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	w := newWorld(t, 1, defaults(config.ModeSingle), 1, 0)
	r := w.fill(1, 1)[0]
	w.app.outage = &dispatcher.Verdict{Kind: dispatcher.Busy, RetryAfter: 90 * time.Second}
	w.solo()
	w.run(89 * time.Second)
	before := r.tries
	if w.run(2 * time.Second); before != 1 || r.tries != 2 || r.attempt != 1 {
		t.Errorf("%d tries after 89 s, %d after 91 s, as attempt %d", before, r.tries, r.attempt)
	}
}
