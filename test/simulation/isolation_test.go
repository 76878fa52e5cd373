package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
)

func troubled(r *stored) bool { return r.key[0] == '!' }

// Troubled keys come first, all at once, or mixed in among the healthy ones.
func TestHealthyKeysNeverWaitForTroubledOnes(t *testing.T) {
	inEveryMode(t, func(t *testing.T, policy dispatcher.Policy) {
		half := policy.Concurrency.Max / 2
		for name, c := range map[string]struct {
			answer dispatcher.Verdict
			keys   []int
		}{
			"hang":        {verdict(dispatcher.Timeout), []int{min(20, half), min(200, half)}},
			"502":         {verdict(dispatcher.Retry), []int{300, 3000}},
			"Retry-After": {dispatcher.Verdict{Kind: dispatcher.Busy, RetryAfter: time.Hour}, []int{300, 3000}},
			"permanent":   {verdict(dispatcher.Permanent), []int{10_000}},
			"400":         {verdict(dispatcher.Reject), []int{1000, 10_000}},
		} {
			for _, keys := range c.keys {
				for _, load := range []traffic{{1, 1}, {5, 100}, {200, 100_000}} {
					for _, start := range []string{"cold", "warm", "mixed"} {
						t.Run(fmt.Sprint(name, ",", keys, load, start), func(t *testing.T) { playTrouble(t, policy, c.answer, keys, load, start) })
					}
				}
			}
		}
	})
}

func playTrouble(t *testing.T, policy dispatcher.Policy, answer dispatcher.Verdict, keys int, load traffic, start string) {
	t.Helper()
	w := newWorld(t, 1, policy, 3, 0)
	// A reject has no place in a list of failures, so it fails its whole batch.
	w.app.wholeCalls = answer.Kind == dispatcher.Reject
	w.app.answer = func(r *stored) dispatcher.Verdict {
		if troubled(r) && answer.Kind != dispatcher.Timeout {
			return answer
		}
		return verdict(dispatcher.Ack)
	}
	w.app.latency = func(r *stored) time.Duration {
		if troubled(r) && answer.Kind == dispatcher.Timeout {
			return time.Hour
		}
		if answer.Kind == dispatcher.Permanent {
			// At this pace the run of them takes longer than a healthy record may wait.
			return 20 * time.Millisecond
		}
		return time.Duration(w.rng.ExpFloat64() * float64(2*time.Millisecond))
	}
	var healthy []*stored
	produceTroubled := func(i int) { w.history.Stuck(w.produce(i%3, []byte("!"+strconv.Itoa(i))).id) }
	w.follow()
	w.feed(load.perSecond, 100*time.Second, func(i int) { healthy = append(healthy, w.produceOn(i%load.keys)) })
	switch start {
	case "mixed":
		w.feed(keys, time.Second, produceTroubled)
	case "warm":
		w.run(5 * time.Second)
		fallthrough
	default:
		for i := range keys {
			produceTroubled(i)
		}
		w.pump(w.logs[0].owner.member)
	}

	if w.run(time.Minute); answer.Kind == dispatcher.Reject && len(w.dead) != keys {
		t.Errorf("%d of %d rejected records are dead letters after a minute", len(w.dead), keys)
	}
	w.run(50 * time.Second)
	waits := make([]time.Duration, len(healthy))
	for i, r := range healthy {
		if waits[i] = r.sentAt.Sub(r.producedAt); r.tries == 0 {
			waits[i] = time.Hour
		}
	}
	slices.Sort(waits)
	if most, all := waits[len(waits)*95/100], waits[len(waits)-1]; most > 2*time.Second || all > 10*time.Second {
		t.Errorf("95%% of the healthy records reached the app within %s, and all within %s", most, all)
	}
	w.run(5 * time.Minute)
	w.check()
}

func TestATopicThatTakesNoWritesHoldsUpNoOther(t *testing.T) {
	w := newWorld(t, 1, defaults("single"), 1, 0)
	w.writeDelay = func(why record.Diversion) time.Duration {
		return map[string]time.Duration{"missing": time.Hour}[why.Topic]
	}
	records := w.fill(5000, 5000)
	for i, r := range records {
		r.plan = &record.Plan{Divert: record.Diversion{Cause: record.Forwarded, Topic: "missing"}}
		if i >= 3000 {
			r.plan.Divert = record.Diversion{Cause: record.Rule}
		}
	}
	w.solo()
	if w.run(time.Second); len(w.dead) != 2000 {
		t.Errorf("%d of 2000 dead letters", len(w.dead))
	}
}

func TestAWrongDecoderDeadLettersOnlyATrickleAndHoldsUpNothingElse(t *testing.T) {
	w := newWorld(t, 1, defaults("single"), 2, 0)
	undecodable := func(n int) {
		for range n {
			w.produce(0, nil).plan = &record.Plan{Divert: record.Diversion{Cause: record.Undecodable, Reason: "not JSON"}}
		}
	}
	undecodable(20_000)
	m := w.solo()
	w.run(10*time.Second + 100*time.Millisecond)
	if stats := m.sched.Stats(w.now); len(w.dead) != 150 || stats.SlowedBy != "not JSON" || !w.logs[0].owner.lanes.Idle() {
		t.Errorf("%d dead letters in 10 s, slowed by %q", len(w.dead), stats.SlowedBy)
	}
	good := w.produce(1, nil)
	good.decoded = true
	w.fetchAll()
	if w.run(50 * time.Millisecond); !good.over || len(w.dead) != 10_150 {
		t.Errorf("after a record that decodes, which is acked (%v), there are %d dead letters", good.over, len(w.dead))
	}
}
