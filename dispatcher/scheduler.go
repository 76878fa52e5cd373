package dispatcher

import (
	"math"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/blame"
	"github.com/pushka-sidecar/pushka/dispatcher/destination"
	"github.com/pushka-sidecar/pushka/dispatcher/lanes"
	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Scheduler moves records between their lanes, the app and the topics. It does no I/O, reads no clock and
// is not safe for concurrent use. After any event, its driver calls Next and NextWrite until they
// return nil, and again at WakeAt.
type Scheduler struct {
	policy   Policy
	size     func(*record.Record) int
	observer Observer

	lanes *lanes.Lanes[*entry]
	app   *destination.App[*entry]
	judge *blame.Judge
	calls calls
	// aside has the records that are neither queued for the app nor with it. topics and trickle queue some of them.
	aside   map[*entry]struct{}
	topics  destination.Topics[*entry]
	trickle destination.Trickle[*entry]
	// holding has the partitions whose dead letters may hold their keys.
	holding []*Partition

	// The destinations take the time as now, which is clock as a duration since start.
	start, clock time.Time
	now          time.Duration
	seq          int64
	spare        []*entry
	stats        Stats
}

// Observer hears what is worth a log line, in the middle of a scheduler's step.
type Observer interface {
	Failed(r *record.Record, v verdict.Verdict, attempts int)
	Stuck(r *record.Record, why record.Diversion)
	DeadLettered(r *record.Record, why record.Diversion)
	// Unheld tells of a record that waits in the source, because no hold could be had for it.
	Unheld(r *record.Record, why record.Diversion, refusal string)
	// Released tells of a hold's first letter that has gone through.
	Released(r *record.Record)
}

// NewScheduler returns an empty scheduler. size says what a record adds to a request, and seed picks
// the jitter and the probes.
func NewScheduler(policy Policy, size func(*record.Record) int, observer Observer, now time.Time, seed uint64) *Scheduler {
	s := &Scheduler{
		policy: policy, size: size, observer: observer, start: now, clock: now,
		app:   destination.NewApp[*entry](policy.Limits, policy.Retry.OutageGuard, latestSeq, seed),
		judge: blame.New(policy.Retry, policy.Redrive, seed),
		aside: map[*entry]struct{}{},
		stats: Stats{DeadLetters: map[record.Cause]uint64{}, Skipped: map[record.Cause]uint64{}},
	}
	s.lanes = lanes.New(policy.Concurrency.PerKey, s.admit)
	return s
}

func (s *Scheduler) tick(now time.Time) { s.clock, s.now = now, max(s.now, now.Sub(s.start)) }

// WakeAt returns the time at which there may be a call or a write without any other event.
func (s *Scheduler) WakeAt() (time.Time, bool) {
	at, ok := s.app.WakeAt()
	if _, until, held := s.trickle.Held(); held {
		at, ok = min(at, until), true
	}
	if !ok {
		return time.Time{}, false
	}
	return s.start.Add(at), true
}

// Open begins an assignment of a partition.
func (s *Scheduler) Open(ledger Ledger) *Partition {
	p := &Partition{ledger: ledger, elsewhere: map[int64]*entry{}}
	if s.policy.KeepLatest {
		p.latest = map[string]*entry{}
	}
	return p
}

// Add takes a partition's next records, in offset order. A closed partition ignores them.
func (s *Scheduler) Add(now time.Time, p *Partition, records []*record.Record) {
	if p.closed || len(records) == 0 {
		return
	}
	s.tick(now)
	p.lanes.Name = record.TopicPartition{Topic: records[0].Topic, Partition: records[0].Partition}
	waiting := s.lanes.Waiting()
	for _, added := range records {
		r := s.newEntry(p, added)
		if r.Decoded {
			s.trickle.Decoded()
		}
		if r.Plan != nil && r.Plan.Skip != "" {
			s.skip(r, r.Plan.Skip)
			continue
		}
		if p.markSkipped(r) {
			s.skip(r, record.Operator)
			continue
		}
		r.size = int32(min(s.size(added), math.MaxInt32)) //nolint:gosec // Capped.
		if r.Inherited != nil {
			s.inherit(r)
		}
		if r.RunsElsewhere {
			p.elsewhere[r.Offset] = r
		}
		if p.latest != nil {
			s.supersede(r)
		}
		if s.policy.OrderingKey {
			s.lanes.Link(&p.lanes, r.Key, r.Barrier(), &r.place)
		}
		s.lanes.Join(&p.lanes, s.policy.LaneKey(r.Record), &r.place, r)
	}
	s.app.Added(len(records)-(s.lanes.Waiting()-waiting), s.now)
}

func (s *Scheduler) newEntry(p *Partition, added *record.Record) (r *entry) {
	if last := len(s.spare) - 1; last >= 0 {
		r, s.spare = s.spare[last], s.spare[:last]
	} else {
		r = new(entry)
	}
	added.Seal()
	s.seq++
	r.Record, r.part, r.seq = added, p, s.seq
	return r
}

// inherit goes on with a record's retries where its earlier owners left off.
func (s *Scheduler) inherit(r *entry) {
	t := r.troubled()
	wait := s.judge.Inherit(&t.history, *r.Inherited, s.app.LastID(), s.clock)
	t.since, t.reason = s.now, "it failed before this member took over"
	t.retry = destination.Retry{At: s.now + wait, AckAfter: max(s.app.LastID(), 1), MaxLoad: t.history.MaxLoad(), Seq: r.seq, Tries: 1}
}

// supersede makes r its key's newest record. The one before it goes now if it waits in its lane,
// and otherwise when it would next be sent.
func (s *Scheduler) supersede(r *entry) {
	if _, diverted := s.diversion(r); diverted || r.Key == nil {
		return
	}
	older := r.part.latest[string(r.Key)]
	r.part.latest[string(r.Key)] = r
	switch {
	case older == nil:
	case older.place.Waiting():
		s.skip(older, record.Superseded)
	default:
		older.superseded = true
	}
}

// Hungry reports whether more records would be of use. keep_latest gains from all that it can see.
func (s *Scheduler) Hungry() bool {
	return s.policy.KeepLatest || s.app.WantsRecords(s.lanes.Waiting(), s.now)
}

// admit takes a record whose turn has come.
func (s *Scheduler) admit(r *entry) {
	why, diverted := s.diversion(r)
	switch {
	case r.skip() != nil && r.skip().Discard:
		// SkipKey is about to finish it.
	case r.runsElsewhere():
		s.setAside(r, elsewhere, record.Diversion{Reason: "it was with the app when its partition moved here"})
	case r.part.holding != nil && why.Cause != record.Operator && s.heldBack(r):
	case !diverted:
		s.enqueue(r)
	case s.policy.strict() && why.Cause != record.Forwarded && why.Cause != record.Rule && why.Cause != record.Operator:
		if s.observer.Stuck(r.Record, why); r.letter() != nil {
			s.holdAgain(r, why, 0)
		} else {
			s.setAside(r, stuck, why)
		}
	case why.Cause == record.Undecodable && s.policy.Retry.OutageGuard && !s.policy.Redrive:
		s.setAside(r, slowed, why)
		s.trickle.Add(r.seq, r)
	default:
		s.giveUp(r, why)
	}
}

// enqueue queues r for the app. On a closed partition that is left to the next owner.
func (s *Scheduler) enqueue(r *entry) {
	switch {
	case r.part.closed:
		s.forget(r)
	case r.hasFailed():
		s.app.Retry(r, r.trouble.retry)
	default:
		s.app.Add(r.seq, r)
	}
}

func (s *Scheduler) skip(r *entry, cause record.Cause) {
	s.stats.Skipped[cause]++
	s.finish(r)
}

// finish is the only way for a record to be covered by a commit. An entry without trouble must not be used afterwards.
func (s *Scheduler) finish(r *entry) {
	p := r.part
	if r.state = finished; r.letter() == nil {
		p.ledger.Finished(r.Record)
	} else {
		s.finishLetter(r)
	}
	if k := r.skip(); k != nil {
		k.finished++
	}
	if p.latest != nil && p.latest[string(r.Key)] == r {
		delete(p.latest, string(r.Key))
	}
	if r.RunsElsewhere {
		delete(p.elsewhere, r.Offset)
	}
	s.lanes.Leave(&r.place)
	const mostSpare = 8192
	if s.forget(r); r.trouble == nil && len(s.spare) < mostSpare {
		*r = entry{}
		s.spare = append(s.spare, r)
	}
}

// forget takes a record that is finished or left to the next owner.
func (s *Scheduler) forget(r *entry) {
	t := r.trouble
	if t == nil {
		return
	}
	if s.judge.Forget(&t.history); t.hold != nil {
		t.hold.Withdrawn()
		t.hold = nil
	}
}
