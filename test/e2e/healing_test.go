package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// accounts is an app whose state depends on the order of each key's events, which are Keyed records. It applies an event
// once, by its number, as an app must. One that comes too early would be lost to it, and fails the test.
type accounts struct {
	t    *testing.T
	keys int

	mu       sync.Mutex
	applied  map[string]int
	balances map[string]int
	total    int
}

func newAccounts(t *testing.T, keys int) *accounts {
	return &accounts{t: t, keys: keys, applied: map[string]int{}, balances: map[string]int{}}
}

func nextBalance(balance, event int) int { return (balance*31 + event) % 1_000_003 }

func (a *accounts) take(r *harness.Record) harness.Answer {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch key, number := string(r.Key), r.Index()/a.keys; {
	case number > a.applied[key]:
		a.t.Errorf("%s got its event %d before %d", key, number, a.applied[key])
		a.applied[key] = number + 1
	case number == a.applied[key]:
		a.applied[key], a.balances[key], a.total = number+1, nextBalance(a.balances[key], r.Index()), a.total+1
	}
	return harness.Ack
}

func (a *accounts) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.total
}

// await waits until so many events have been applied, for as long as there is progress.
func (a *accounts) await(s *harness.Scene, events int) {
	for before := a.count(); before < events; before = a.count() {
		s.Await(fmt.Sprintf("%d events to be applied, and not %d", events, before), func() bool { return a.count() > before })
	}
}

// expectBalances requires the balances that follow from the first events of Keyed.
func (a *accounts) expectBalances(events int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	want := make([]int, a.keys)
	for i := range events {
		want[i%a.keys] = nextBalance(want[i%a.keys], i)
	}
	for key, balance := range want {
		if got := a.balances["key-"+strconv.Itoa(key)]; got != balance {
			a.t.Errorf("the balance of key-%d is %d, want %d", key, got, balance)
		}
	}
}

func awaitNonePending(t *testing.T, s *harness.Scene, sidecar *harness.Sidecar) {
	t.Helper()
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	s.Await("no key to be held", func() bool { return sidecar.Status().Held.Keys == 0 })
	s.Await("no letter to be pending", func() bool { return listLetters(t, s.Config(), "list", "--summary").Summary.Pending == 0 })
}

func TestAnOutageHealsInTimeWithFewKeysAndWithMany(t *testing.T) {
	type traffic struct {
		mode            harness.Mode
		keys, perSecond int
	}
	cases, many := map[string]traffic{}, harness.Scaled(100, 10_000)
	for i, mode := range harness.Modes {
		for j, c := range []traffic{{mode, 1, 1}, {mode, 2, 1}, {mode, many, max(many/5, 100)}} {
			if harness.Scaled(i%3 == j, true) {
				cases[fmt.Sprint(mode, " ", c.keys)] = c
			}
		}
	}
	inCases(t, cases, func(t *testing.T, c traffic) {
		const interval = 4 * time.Second
		s := harness.New(t, harness.Options{Mode: c.mode, Partitions: 2, Unchecked: true,
			Settings: []string{fewAttempts, staticMember, fmt.Sprint("retry.max_backoff: ", interval)}})
		a, failing := newAccounts(t, c.keys), (c.keys+4)/5
		var recovered atomic.Bool
		var prompt, late atomic.Int64
		s.App.Handle(func(r *harness.Record) harness.Answer {
			switch bad := r.Index()%c.keys%5 == 0; {
			case bad && !recovered.Load():
				return harness.Retry("the shard is down")
			case bad:
			case time.Since(time.UnixMilli(r.TimestampMs)) < 2*time.Second:
				prompt.Add(1)
			default:
				late.Add(1)
			}
			return a.take(r)
		})
		sidecar := s.Start()
		s.AwaitShared(sidecar)
		produced, stop := s.Feed(c.perSecond, c.keys)
		healthy := func() (n int) {
			for i := range int(produced.Load()) {
				if i%c.keys%5 != 0 {
					n++
				}
			}
			return n
		}
		awaitHeld := func() {
			s.Await("the failing keys to be held, with followers", func() bool {
				held := sidecar.Status().Held
				return held.Keys == failing && held.Letters > int64(failing)
			})
			a.await(s, healthy())
		}
		awaitHeld()
		// These figures need a machine that has nothing else to do, as does the time to heal.
		if t.Logf("%d healthy records came within 2s, and %d later", prompt.Load(), late.Load()); harness.Scaled(false, late.Load() > prompt.Load()/20) {
			t.Error("the healthy keys have waited")
		}
		sidecar.Kill()
		sidecar = s.Start()
		awaitHeld()

		// The wait between tries doubles, so the one that counts is the one that has begun.
		var wait time.Duration
		for _, k := range sidecar.Status().Held.Oldest {
			wait = max(wait, time.Until(k.RetryAt))
		}
		events, began := int(produced.Load()), time.Now()
		recovered.Store(true)
		s.Await("the keys to heal", func() bool { return sidecar.Status().Held.Keys == 0 })
		a.await(s, events)
		took, allowed := time.Since(began), 2*max(wait, 2*interval)
		if t.Logf("%d keys healed in %s, with the next try %s away", failing, took, wait); harness.Scaled(false, took > allowed) {
			t.Errorf("that is more than two intervals, %s", allowed)
		}
		stop()
		a.await(s, int(produced.Load()))
		a.expectBalances(int(produced.Load()))
		awaitNonePending(t, s, sidecar)
	})
}

func TestAHeldKeyIsShownEverywhereAndTheSuggestedCommandsReleaseIt(t *testing.T) {
	inModes(t, harness.Scaled(harness.Modes[:2], harness.Modes), func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, Unchecked: true, Settings: []string{fewAttempts, "dead_letter.hold: all"}})
		var fixed atomic.Bool
		in := new(inbox)
		s.App.Handle(func(r *harness.Record) harness.Answer {
			switch {
			case r.Index() == 1 && !fixed.Load():
				return harness.Reject("no such \x1b[31maccount")
			case r.Index() == 3:
				return harness.Retry("it can never work")
			}
			return in.take(r)
		})
		s.Produce(harness.Keyed(6, 1)...)
		first := s.Start()
		s.Kafka.AwaitNoLag(s.Group, s.Topic)
		first.AwaitLog("its key is held")
		first.Stop()
		sidecar := s.Start()
		sidecar.AwaitLog("has held keys")

		finding := awaitDiagnosis(t, "held_key", sidecar)
		if text := operate(t, "status", controlFlag(sidecar)); !strings.Contains(text, `no such \x1b[31maccount`) || !strings.Contains(text, finding.Command) {
			t.Errorf("status printed:\n%s", text)
		}
		_, metrics := sidecar.Get("/metrics")
		if line := fmt.Sprintf("pushka_held_keys{group=%q,state=\"operator\",subscription=%[1]q} 1\n", s.Group); !strings.Contains(metrics, line) {
			t.Errorf("the metrics lack %s", line)
		}
		fixed.Store(true)
		operate(t, strings.Fields(finding.Command)[1:]...)

		s.Await("the next failure to be named", func() bool {
			finding = awaitDiagnosis(t, "held_key", sidecar)
			return strings.Contains(finding.Problem, "it can never work")
		})
		operate(t, strings.Fields(strings.Replace(finding.Command, "redrive", "discard", 1))[1:]...)
		awaitNonePending(t, s, sidecar)
		if got := in.values(); got != "0 1 2 4 5" {
			t.Errorf("the app got %s", got)
		}
	})
}

func TestALedgerEndsRightWhereverItsRedriveIsInterrupted(t *testing.T) {
	inModes(t, harness.Scaled([]harness.Mode{harness.HTTPSingle, harness.GRPCBatch}, harness.Modes), func(t *testing.T, mode harness.Mode) {
		const keys, bad = 4, 8
		s := harness.New(t, harness.Options{Mode: mode, Unchecked: true, Settings: []string{"dead_letter.hold: all", shortSession}})
		a := newAccounts(t, keys)
		var fixed atomic.Bool
		// The app does not answer the held key's events from this one on, so that each fault comes amid the release.
		var stopAt, reached, woken atomic.Int64
		s.App.Handle(func(r *harness.Record) harness.Answer {
			if r.Index() == bad && !fixed.Load() {
				return harness.Reject("unknown event")
			}
			if r.Redriven && int64(r.Owner) == woken.Load() {
				t.Errorf("a former owner has sent the letter of event %d", r.Index())
			}
			for index := int64(r.Index()); r.Redriven && index >= stopAt.Load() && t.Context().Err() == nil; time.Sleep(time.Millisecond) {
				reached.Store(index)
			}
			return a.take(r)
		})
		runTo := func(event int64) {
			stopAt.Store(event)
			s.Await(fmt.Sprint("the letter of event ", event), func() bool { return reached.Load() == event })
		}
		owner := s.Start()
		produced, stop := s.Feed(200, keys)
		s.Await("followers", func() bool { return owner.Status().Held.Letters > 60 })
		fixed.Store(true)
		config := s.Config()

		// Both die before the first letter is answered, so the order has to outlast them.
		command := harness.Spawn(t, nil, "dlq", "redrive", "--config", config)
		runTo(bad)
		command.Signal(syscall.SIGKILL)
		owner.Kill()
		owner = s.Start()
		runTo(20 * keys)

		owner.Kill()
		owner = s.Start()
		runTo(40 * keys)

		frozen := owner
		frozen.Freeze()
		owner = s.Start()
		stopAt.Store(1 << 62)
		a.await(s, int(produced.Load()))
		s.Await("the key to go live", func() bool { return owner.Status().Held.Keys == 0 })
		woken.Store(int64(frozen.Owner))
		frozen.Thaw()
		frozen.AwaitLog("partitions lost")

		stop()
		a.await(s, int(produced.Load()))
		a.expectBalances(int(produced.Load()))
		awaitNonePending(t, s, owner)
	})
}

func TestManyHeldKeysCostAHandoverLittleTimeAndMemory(t *testing.T) {
	t.Parallel()
	keys, each := harness.Scaled(200, 10_000), harness.Scaled(10, 100)
	s := harness.New(t, harness.Options{Mode: harness.GRPCStream, Unchecked: true, Settings: []string{fewAttempts, "retry.max_backoff: 5s", "buffer: 32MiB"}})
	a := newAccounts(t, keys)
	var recovered atomic.Bool
	var healthyFrom atomic.Int64
	s.App.Handle(func(r *harness.Record) harness.Answer {
		switch {
		case strings.HasPrefix(string(r.Key), "key-"):
			healthyFrom.Store(int64(r.Owner))
			return harness.Ack
		case !recovered.Load():
			return harness.Retry("the shard is down")
		}
		return a.take(r)
	})
	sidecar := s.Start()
	_, stop := s.Feed(200, 50)
	var peak int64
	handOver := func() time.Duration {
		s.Await("a healthy record", func() bool { return healthyFrom.Load() == int64(sidecar.Owner) })
		peak = max(peak, sidecar.Usage().PeakRSS)
		began := time.Now()
		sidecar.Stop()
		sidecar = s.Start()
		s.Await("a healthy record from the next owner", func() bool { return healthyFrom.Load() == int64(sidecar.Owner) })
		return time.Since(began)
	}
	plain := handOver()

	records := harness.Keyed(keys*each, keys)
	for _, r := range records {
		r.Key = append([]byte("held-"), r.Key...)
	}
	began, letters := time.Now(), int64(0)
	for _, part := range [][]*kgo.Record{records[:keys], records[keys:]} {
		s.Produce(part...)
		for want := letters + int64(len(part)); letters < want; {
			before := letters
			s.Await("more letters", func() bool { letters = sidecar.Status().Held.Letters; return letters > before })
		}
	}
	holding, withHolds := time.Since(began), handOver()
	if held := sidecar.Status().Held.Keys; held != keys {
		t.Errorf("the next owner holds %d keys", held)
	}

	began = time.Now()
	recovered.Store(true)
	a.await(s, keys*each)
	healing := time.Since(began)
	stop()
	awaitNonePending(t, s, sidecar)
	peak = max(peak, sidecar.Usage().PeakRSS)
	t.Logf("%d keys with %d records were held in %s and healed in %s; a handover took %s, and %s without them; the peak RSS was %d MiB",
		keys, keys*each, holding, healing, withHolds, plain, peak>>20)
	if harness.Scaled(false, withHolds > plain+5*time.Second) {
		t.Error("the handover took too long")
	}
	if peak > 200<<20 {
		t.Error("that is too much memory for a buffer of 32 MiB")
	}
}

func TestATombstoneWaitsForTheHeldLettersOfItsKafkaKey(t *testing.T) {
	s, in := inboxScene(t, harness.Options{Settings: []string{fewAttempts, staticMember, "ordering_key: value.id", "decode.value: json"}})
	var failing atomic.Int64
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if r.Offset == failing.Load() {
			return harness.Retry("no")
		}
		return in.take(r)
	})
	update := func(key, id string) *kgo.Record {
		return &kgo.Record{Key: []byte(key), Value: fmt.Appendf(nil, `{"id":%q}`, id)}
	}
	s.Produce(update("first", "a"))
	sidecar := s.Start()
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	s.Produce(update("follower", "a"))
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	sidecar.Kill()

	s.Produce(&kgo.Record{Key: []byte("follower")}, update("follower", "b"), &kgo.Record{Key: []byte("first")}, &kgo.Record{Key: []byte("other")})
	sidecar = s.Start()
	expect := func(want string) {
		t.Helper()
		var got []int64
		for _, r := range in.all() {
			got = append(got, r.Offset)
		}
		if fmt.Sprint(got) != want {
			t.Fatalf("the app acked %v, want %s", got, want)
		}
	}
	s.Await("the tombstone of another key", func() bool { return s.Commit(0).Finished(5) })
	expect("[5]")

	failing.Store(2)
	s.Await("the failing tombstone to wait in the source", func() bool { return sidecar.Status().Held.InSource == 1 && s.Commit(0).Finished(4) })
	expect("[5 0 1 4]")
	failing.Store(-1)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	expect("[5 0 1 4 2 3]")
	if letters := s.Kafka.Consume(s.DLQTopic); len(letters) != 2 || testkafka.Header(letters[1], "pushka-dlq-cause") != "held" {
		t.Errorf("there are %d letters", len(letters))
	}
}
