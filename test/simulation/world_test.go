// Package simulation runs the real scheduler, membership and offset tracker under seeded faults, on a clock of its own and with no I/O.
package simulation

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/test/known"
	"github.com/pushka-sidecar/pushka/test/promise"
)

// world drives real schedulers and memberships on a clock of its own. It plays Kafka here and in group_test.go, and the
// app in app_test.go, and tells a promise.History all that happens.
type world struct {
	t       *testing.T
	seed    uint64
	rng     *rand.Rand
	policy  dispatcher.Policy
	history *promise.History
	app     app

	start, now time.Time
	// events is sorted by time, and within a time by when they were planned.
	events []event
	logs   []*partitionLog
	owners promise.Owner
	// metadataLimit is the broker's, and writeDelay how long it takes to confirm a diversion.
	metadataLimit int
	writeDelay    func(record.Diversion) time.Duration
	// kafkaDelay is how long any other request takes, and commitFault what becomes of a commit.
	kafkaDelay  func() time.Duration
	commitFault func() kafka.ErrorCode
	requests    map[record.TopicPartition]requests.Request
	reports     map[membership.Slot]string
	// states is nil where the state topic may not be used.
	states *stateTopic
	// committing has members commit as they go, and not only when a partition moves. noReports refuses their reports.
	committing, noReports bool
	// letters is the dead-letter topic's partitions.
	letters [2][]letter
	// operating has an operator redrive or discard the letters that wait for one, and lettersBudget bounds those read back.
	operating     bool
	lettersBudget int64
	// following has members read by themselves, as far as their schedulers want records.
	following bool

	// What happened, for tests that ask more than the promises.
	dead                map[*stored]record.Diversion
	acked, timeouts     int
	calls               [][]*stored
	mostInFlight        int
	settled             int
	followers, redriven int
}

type event struct {
	at time.Time
	do func()
}

// stored is a record in the log.
type stored struct {
	id          promise.ID
	key         []byte
	size        int
	timestampMs int64
	plan        *record.Plan
	decoded     bool
	// tries counts deliveries, and attempt is the number that the last one carried.
	tries   int
	attempt uint32
	// over says that the record was acked, diverted or discarded by an operator.
	over bool
	// followed says that a member has begun to write it as a follower.
	followed bool
	// sentAt is when the app first got it.
	producedAt, sentAt time.Time
}

func (s *stored) filtered() bool { return s.plan != nil && s.plan.Skip != "" }

type partitionLog struct {
	index   int32
	records []*stored
	// base and metadata are the group's commit.
	base     int64
	metadata string
	// partial says that some commit has left marks out, which later owners cannot know of.
	partial bool
	// uncommitted has the owners whose acks no stored commit may have yet.
	uncommitted []promise.Owner
	// owner is the latest assignment. While the partition moves, next names its next member.
	owner *assignment
	next  func() *member
}

// member is one sidecar with its app.
type member struct {
	sched       *dispatcher.Scheduler
	machine     *membership.Machine
	assignments []*assignment
	// session counts the times that it was put out of the group.
	session int
	pending []*pending
	// successor takes the place of a member that has crashed.
	crashed   bool
	successor *member
	// wakeAt is for the scheduler and tickAt for the machine. activeAt is when there was last news to commit.
	wakeAt, tickAt, activeAt time.Time
	// tending says that the next look at the holds is planned, and scanning that their letters are being read.
	tending, scanning bool
	// The app takes no connection before downUntil. With workers, each is taken until its time.
	downUntil time.Time
	workers   []time.Time
}

// assignment is one member's stretch of owning a log, and its scheduler's Ledger for it.
type assignment struct {
	*world
	id     promise.Owner
	log    *partitionLog
	member *member
	lanes  *dispatcher.Partition
	part   *membership.Partition
	held   map[*record.Record]*stored
	// written has the records that it has put into holds.
	written map[*record.Record]bool
	// replaced says that the member has started the partition again.
	closing, ended, replaced bool
}

func defaults(mode string) dispatcher.Policy {
	return dispatcher.Policy{
		Mode: mode, Ordering: config.OrderKey, Timeout: 30 * time.Second, MaxRequest: 4 << 20,
		Concurrency: config.Concurrency{Max: map[string]int{"single": 256, "batch": 4, "stream": 4096}[mode], PerKey: 1},
		Batch:       config.Batch{MaxRecords: 500},
		Retry:       config.Retry{Attempts: 8, Backoff: time.Second, MaxBackoff: time.Minute, OutageGuard: true},
	}
}

func newWorld(t *testing.T, seed uint64, policy dispatcher.Policy, partitions, trickle int) *world {
	t.Helper()
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	w := &world{
		t: t, seed: seed, rng: rand.New(rand.NewPCG(seed, 1)), policy: policy, start: start, now: start,
		metadataLimit: offsets.DefaultLimit, lettersBudget: 1 << 20, dead: map[*stored]record.Diversion{},
		writeDelay: func(record.Diversion) time.Duration { return 2 * time.Millisecond },
		kafkaDelay: func() time.Duration { return 0 }, commitFault: func() kafka.ErrorCode { return kafka.ErrNoError },
		requests: map[record.TopicPartition]requests.Request{}, reports: map[membership.Slot]string{},
		app: app{latency: func(*stored) time.Duration { return 5 * time.Millisecond }},
	}
	attempts := policy.Retry.Attempts
	if policy.Retry.MaxElapsed > 0 {
		attempts = 2
	}
	w.history = promise.New(promise.Rules{
		PerKey: policy.Concurrency.PerKey, KeyRuns: w.runs(), Trickle: trickle,
		Attempts: attempts, Unguarded: !policy.Retry.OutageGuard, Clock: func() time.Time { return w.now },
		ByPartition: policy.Ordering == config.OrderPartition, Unordered: policy.Ordering == config.OrderNone,
	})
	for i := range partitions {
		w.logs = append(w.logs, &partitionLog{index: int32(i)})
	}
	return w
}

func (w *world) runs() bool {
	return w.policy.Mode == config.ModeBatch && (w.policy.Batch.KeyRuns || w.policy.Ordering == config.OrderPartition)
}

func (w *world) elapsed() time.Duration { return w.now.Sub(w.start) }

func (w *world) after(d time.Duration, do func()) {
	at := w.now.Add(d)
	i, _ := slices.BinarySearchFunc(w.events, at, func(e event, at time.Time) int { return cmp.Or(e.at.Compare(at), -1) })
	w.events = slices.Insert(w.events, i, event{at, do})
}

// run lets time pass.
func (w *world) run(d time.Duration) {
	end := w.now.Add(d)
	for len(w.events) > 0 && !w.events[0].at.After(end) {
		e := w.events[0]
		w.events, w.now = w.events[1:], e.at
		e.do()
	}
	w.now = end
}

// check commits, and requires that all is finished and that every promise was kept.
func (w *world) check() {
	w.t.Helper()
	for _, log := range w.logs {
		w.committing, log.owner.member.activeAt = true, w.now
		w.pump(log.owner.member)
	}
	w.run(time.Second)
	w.history.Settled()
	if err := known.Filter(w.t, w.history.Check()); err != nil {
		w.t.Fatalf("seed %d, %+v:\n%v", w.seed, w.policy, err)
	}
}

// produce appends a record, after a gap in the offsets now and then.
func (w *world) produce(partition int, key []byte) *stored {
	log := w.logs[partition]
	r := &stored{id: promise.ID{Topic: "t", Partition: log.index}, key: key, size: 100, timestampMs: w.now.UnixMilli(), producedAt: w.now}
	if n := len(log.records); n > 0 {
		r.id.Offset = log.records[n-1].id.Offset + 1 + w.rng.Int64N(10)/9
	}
	log.records = append(log.records, r)
	w.history.Produced(r.id, key)
	return r
}

// produceOn appends a record of a numbered key to that key's partition.
func (w *world) produceOn(key int) *stored {
	return w.produce(key%len(w.logs), []byte(strconv.Itoa(key)))
}

// fill produces records on keys that take turns, each key in one partition.
func (w *world) fill(records, keys int) []*stored {
	all := make([]*stored, records)
	for i := range all {
		all[i] = w.produceOn(i % keys)
	}
	return all
}

type silent struct{}

func (silent) Failed(*record.Record, dispatcher.Verdict, int)  {}
func (silent) Stuck(*record.Record, record.Diversion)          {}
func (silent) DeadLettered(*record.Record, record.Diversion)   {}
func (silent) Unheld(*record.Record, record.Diversion, string) {}
func (silent) Released(*record.Record)                         {}

func (w *world) newMember() *member {
	size := func(r *record.Record) int { return w.find(r).size }
	m := &member{
		sched:   dispatcher.NewScheduler(w.policy, size, silent{}, w.now, w.rng.Uint64()),
		workers: make([]time.Time, w.app.workers),
	}
	settings := membership.Settings{DrainTimeout: w.policy.Timeout + 5*time.Second, ByKafkaKey: true}
	m.machine = membership.New(host{w, m}, settings, slog.New(slog.DiscardHandler))
	return m
}

// solo gives every partition to one new member, which fetches all that is there.
func (w *world) solo() *member {
	m := w.newMember()
	for _, log := range w.logs {
		w.assign(log, m)
	}
	w.fetchAll()
	return m
}

// follow is solo for a member that reads only as far ahead as the real one would.
func (w *world) follow() *member {
	m := w.newMember()
	for _, log := range w.logs {
		w.assign(log, m)
	}
	w.following = true
	w.pump(m)
	return m
}

// feed calls produce so many times a second, for a while.
func (w *world) feed(perSecond int, lasting time.Duration, produce func(i int)) {
	end := w.now.Add(lasting)
	var next func(i int)
	next = func(i int) {
		produce(i)
		w.pump(w.logs[0].owner.member)
		if pause := time.Second / time.Duration(perSecond); w.now.Add(pause).Before(end) {
			w.after(pause, func() { next(i + 1) })
		}
	}
	w.after(0, func() { next(0) })
}

func (w *world) fetchAll() {
	for _, log := range w.logs {
		log.owner.fetch(len(log.records))
	}
}

func (log *partitionLog) search(offset int64) int {
	i, _ := slices.BinarySearchFunc(log.records, offset, func(r *stored, o int64) int { return cmp.Compare(r.id.Offset, o) })
	return i
}

func (w *world) find(r *record.Record) *stored {
	log := w.logs[r.Partition]
	return log.records[log.search(r.Offset)]
}

func (a *assignment) fetch(n int) {
	a.read(n)
	a.pump(a.member)
}

// read reports whether there were any records.
func (a *assignment) read(n int) bool {
	rest := a.log.records[a.log.search(a.part.Progress().Next):]
	if len(rest) == 0 || a.closing || a.part.From.Paused || a.member.crashed {
		return false
	}
	var records []*record.Record
	for _, s := range rest[:min(n, len(rest))] {
		records = append(records, &record.Record{
			Topic: "t", Partition: a.log.index, Offset: s.id.Offset, Key: s.key, TimestampMs: s.timestampMs, Plan: s.plan, Decoded: s.decoded,
		})
	}
	records = a.part.Read(records, 0, 0)
	for _, r := range records {
		a.held[r] = a.find(r)
	}
	a.member.sched.Add(a.now, a.lanes, records)
	return true
}

// Finished tells the history of a discard only where the settings allow one, so that any other record
// that the scheduler finishes by itself shows up as lost.
func (a *assignment) Finished(r *record.Record) {
	s := a.held[r]
	if s == nil || a.ended {
		a.t.Fatalf("seed %d: %d/%d was finished twice, or after its partition was given up", a.seed, r.Partition, r.Offset)
	}
	delete(a.held, r)
	a.part.Finished(r)
	a.member.activeAt = a.now
	if a.written[r] {
		return
	}
	newer := func(other *stored) bool { return other.key != nil && slices.Equal(other.key, s.key) }
	if s.filtered() || a.policy.MaxAge > 0 && r.Age(a.now) > a.policy.MaxAge ||
		a.policy.KeepLatest && s.key != nil && slices.ContainsFunc(a.log.records[a.log.search(r.Offset)+1:], newer) {
		a.history.Discarded(a.id, s.id)
	}
}

func (a *assignment) Failed(r *record.Record, failures record.Failures) {
	a.part.Failed(r, failures)
	a.member.activeAt = a.now
}

// pump does all that a member's scheduler asks for, as the Dispatcher does.
func (w *world) pump(m *member) {
	if m.crashed {
		return
	}
	for more := true; more; {
		for call := m.sched.Next(w.now); call != nil; call = m.sched.Next(w.now) {
			w.send(m, call)
		}
		more = false
		for _, log := range w.logs {
			more = w.following && log.owner.member == m && m.sched.Hungry() && log.owner.read(256) || more
		}
	}
	for write := m.sched.NextWrite(); write != nil; write = m.sched.NextWrite() {
		w.write(m, write)
	}
	w.tend(m)
	w.wake(m)
	if at, ok := m.sched.WakeAt(); ok && (!m.wakeAt.After(w.now) || at.Before(m.wakeAt)) {
		if !at.After(w.now) {
			w.t.Fatalf("seed %d: the scheduler asks to be woken in the past", w.seed)
		}
		m.wakeAt = at
		w.after(at.Sub(w.now), func() { w.pump(m) })
	}
}
