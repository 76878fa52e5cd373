package dispatcher_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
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

func TestAnOutageInFullFlowCausesNoDeadLetters(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		policy.Retry.Attempts, policy.Retry.Backoff = 5, 100*time.Millisecond
		for _, kind := range []dispatcher.Kind{dispatcher.Retry, dispatcher.Misrouted, dispatcher.Busy, dispatcher.Reject} {
			for _, keys := range []int{20, 2000} {
				w := newWorld(t, 1, policy, 4, 0)
				w.app.latency = func(*stored) time.Duration { return time.Duration(w.rng.ExpFloat64() * float64(10*time.Millisecond)) }
				w.fill(8000, keys)
				m := w.solo()
				w.run(100 * time.Millisecond)
				v := verdict(kind)
				w.app.outage = &v
				w.run(2 * time.Second)
				calls := len(w.calls)
				w.run(13 * time.Second)
				if health := m.sched.Stats(w.now).Health; health == dispatcher.Healthy || len(w.calls)-calls > 10 {
					t.Errorf("%s on %d keys: the app is %s and got %d calls in 13 s", kind, keys, health, len(w.calls)-calls)
				}
				w.app.outage = nil
				w.run(45 * time.Second)
				w.check()
			}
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

// Their row is too short among so many calls to stop the flow, and no later ack comes to end it.
func TestBadRecordsAtTheEndOfABacklogAreNotRetriedForEver(t *testing.T) {
	w := newWorld(t, 1, defaults(config.ModeSingle), 1, 0)
	bad := w.fill(1000, 1000)[994:]
	isBad := func(r *stored) bool { return slices.Contains(bad, r) }
	w.app.answer = only(dispatcher.Reject, isBad)
	w.app.latency = func(r *stored) time.Duration {
		if isBad(r) {
			return time.Millisecond
		}
		return 100 * time.Millisecond
	}
	w.solo()
	if w.run(time.Hour); len(w.dead) != len(bad) {
		t.Fatalf("%d dead letters, and the last record has had %d tries", len(w.dead), bad[len(bad)-1].tries)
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

func TestARejectIsDeadLetteredPromptlyAndWithoutASecondTry(t *testing.T) {
	for name, c := range map[string]struct {
		records, keys int
		others, took  time.Duration
	}{
		"alone":            {records: 1, keys: 1, took: 1050 * time.Millisecond},
		"ahead of its key": {records: 3, keys: 1, took: 50 * time.Millisecond},
		"among quick acks": {records: 20_000, keys: 20_000, others: 10 * time.Millisecond, took: 50 * time.Millisecond},
		"among slow calls": {records: 5, keys: 5, others: 20 * time.Second, took: 1050 * time.Millisecond},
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
		if w.wantDead(bad, record.Rejected); bad.tries != 1 {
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
	w.run(3 * time.Second)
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

func TestARunOfBadRecordsDrainsSlowly(t *testing.T) {
	w := newWorld(t, 1, defaults(config.ModeSingle), 1, 0)
	w.app.answer = only(dispatcher.Reject, func(*stored) bool { return true })
	w.fill(20, 20)
	w.solo()
	if w.run(time.Minute); len(w.dead) > 0 {
		t.Errorf("%d dead letters in the first minute", len(w.dead))
	}
	w.run(20 * time.Minute)
	w.check()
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

func TestALongOutageCostsNoRecordASecondAttemptWhileOthersAreUntried(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		policy.Retry.Attempts = 2
		w := newWorld(t, 1, policy, 1, 0)
		v := verdict(dispatcher.Retry)
		w.app.outage = &v
		w.fill(1000, 1000)
		w.solo()
		if w.run(time.Hour); len(w.calls) > 750 {
			t.Errorf("%d calls in an hour, want one in 5 s", len(w.calls))
		}
		w.app.outage = nil
		w.run(2 * time.Minute)
		w.check()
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

func TestARecordThatKillsTheAppIsTheOnlyDeadLetter(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		for _, runs := range []bool{false, true} {
			for _, moving := range []bool{false, true} {
				t.Run(fmt.Sprintf("runs=%v,moving=%v", runs, moving), func(t *testing.T) {
					policy.Batch.KeyRuns = runs
					w := newWorld(t, 1, policy, 1, 0)
					killer := w.fill(2000, 100)[777]
					w.history.Bad(killer.id)
					w.app.answer = only(dispatcher.Broken, is(killer))
					w.solo()
					for range 200 {
						if w.run(700 * time.Millisecond); moving {
							w.logs[0].owner.revoke(w.newMember)
						}
					}
					w.check()
					w.wantDead(killer, record.Crashed)
				})
			}
		}
	})
}

func TestAttemptsFollowARecordFromMemberToMember(t *testing.T) {
	policy := defaults(config.ModeSingle)
	policy.Retry.Attempts, policy.Retry.Backoff = 3, 20*time.Second
	w := newWorld(t, 1, policy, 1, 0)
	bad := w.fill(10, 10)[5]
	w.app.answer = only(dispatcher.Retry, is(bad))
	w.solo()
	for range 5 {
		w.run(15 * time.Second)
		w.logs[0].owner.revoke(w.newMember)
	}
	if w.wantDead(bad, record.Exhausted); bad.tries != 3 {
		t.Errorf("%d tries", bad.tries)
	}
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
