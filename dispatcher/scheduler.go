package dispatcher

import (
	"fmt"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// never is a time that does not come.
const never = time.Duration(math.MaxInt64)

// Scheduler decides what is sent when, and what each answer means. It does no I/O, reads no clock and
// is not safe for concurrent use. After any event, its driver calls Next and NextDiversion until they
// return nil, and again at WakeAt.
type Scheduler struct {
	policy   Policy
	size     func(*record.Record) int
	observer Observer
	rng      *rand.Rand
	hashSeed maphash.Seed

	// Times inside the scheduler are durations since start.
	start time.Time
	clock time.Time
	now   time.Duration
	// wake is when Next, which last returned nil, may have a call again.
	wake time.Duration

	seq        int64
	waiting    int
	spareLanes []*lane
	// Ready records are queued by age. Those that have never failed are fresh, and suspects must be
	// sent alone.
	fresh, again, suspects queue
	// delayed has the records in backoff and doubts the doubted ones, by the time that they are due.
	delayed, doubts queue
	// toDivert has the records whose write has not begun, and aside those doubted, diverting or stuck.
	toDivert queue
	aside    map[*entry]struct{}
	writing  int

	flight flight
	// batchDue is when the batch that is filling must leave.
	batchDue time.Duration
	// Until floodUntil, more ready records are likely to be on their way.
	floodUntil time.Duration
	limit      limiter
	guard      guard
	rate       bucket
	hot        sketch
	stats      Stats

	// verdicts is End's scratch space. stepAck is the highest id acked by the event at hand, which shows
	// that the failures before it in the same answer are no outage.
	verdicts []*Verdict
	stepAck  uint64
	ackedAt  time.Duration
}

// Observer hears what is worth a log line, in the middle of a scheduler's step.
type Observer interface {
	Failed(r *record.Record, v Verdict, attempts int)
	Stuck(r *record.Record, why record.Diversion)
	DeadLettered(r *record.Record, why record.Diversion)
}

// NewScheduler returns an empty scheduler. size says what a record adds to a request, and seed picks
// the jitter and the probes.
func NewScheduler(policy Policy, size func(*record.Record) int, observer Observer, now time.Time, seed uint64) *Scheduler {
	return &Scheduler{
		policy:   policy,
		size:     size,
		observer: observer,
		rng:      rand.New(rand.NewPCG(seed, 0)), //nolint:gosec // Jitter needs no secrecy, and a simulation needs the seed.
		hashSeed: maphash.MakeSeed(),
		start:    now,
		wake:     never,
		batchDue: never,
		aside:    map[*entry]struct{}{},
		limit:    newLimiter(&policy),
		guard:    guard{enabled: policy.Retry.OutageGuard, health: Healthy},
		rate:     newBucket(policy.RateLimit),
		stats:    Stats{DeadLetters: map[record.Cause]uint64{}, Skipped: map[record.Cause]uint64{}},
	}
}

// tick sets the time, and readies the records whose backoff is over.
func (s *Scheduler) tick(now time.Time) {
	s.clock, s.now, s.stepAck = now, max(s.now, now.Sub(s.start)), 0
	for len(s.delayed) > 0 && s.delayed[0].rank <= int64(s.now) {
		s.enqueue(s.delayed.remove(0))
	}
}

// WakeAt returns the time at which Next may have a call or a diversion without any other event.
func (s *Scheduler) WakeAt() (time.Time, bool) {
	at := s.wake
	if len(s.delayed) > 0 {
		at = min(at, time.Duration(s.delayed[0].rank))
	}
	if len(s.doubts) > 0 {
		at = min(at, time.Duration(s.doubts[0].rank))
	}
	if at == never {
		return time.Time{}, false
	}
	return s.start.Add(at), true
}

// Open begins an assignment of a partition.
func (s *Scheduler) Open(ledger Ledger) *Partition {
	p := &Partition{ledger: ledger, lanes: map[uint64]*lane{}}
	if s.policy.KeepLatest {
		p.latest = map[string]*entry{}
	}
	return p
}

// Add takes a partition's next records, in offset order. A closed partition ignores them.
func (s *Scheduler) Add(now time.Time, p *Partition, records []*record.Record) {
	if p.closed {
		return
	}
	s.tick(now)
	before := len(s.fresh)
	for _, added := range records {
		s.seq++
		added.Seal()
		r := &entry{Record: added, part: p, seq: s.seq}
		if f := r.Inherited; f != nil {
			r.trouble = &trouble{attempts: f.Attempts, crashes: f.Crashes}
		}
		if r.Plan != nil && r.Plan.Skip != "" {
			s.skip(r, r.Plan.Skip)
			continue
		}
		r.size = int32(min(s.size(r.Record), math.MaxInt32)) //nolint:gosec // Capped.
		if p.latest != nil {
			s.supersede(r)
		}
		s.join(r)
	}
	if len(s.fresh)-before >= floodRecords {
		s.floodUntil = s.now + floodWait
	}
}

// Hungry reports whether more records would be of use. While it is false the app is the bottleneck,
// and reading ahead would only take memory.
func (s *Scheduler) Hungry() bool {
	const leastReady = 512
	// keep_latest gains from all that it can see, and probes from records beyond a run of bad ones.
	if s.policy.KeepLatest || s.guard.health == Failing || s.guard.health == Overloaded {
		return true
	}
	// A thousand records that come round every few milliseconds keep our own cores busy. More lanes would
	// add nothing, and records that wait long go cold in the processor's cache.
	const manyOut, manyWaiting, quick = 1000, 2048, 5 * time.Millisecond
	if s.flight.records+len(s.fresh) >= manyOut && s.waiting >= manyWaiting && s.limit.latency() < quick && s.now-s.ackedAt < quick {
		return false
	}
	return len(s.fresh) < max(leastReady, s.limit.batch())
}

// diversion reports whether r goes to a topic without being sent.
func (s *Scheduler) diversion(r *entry) (record.Diversion, bool) {
	if r.Plan != nil && r.Plan.Divert.Cause != "" {
		return r.Plan.Divert, true
	}
	if int(r.size) > s.policy.MaxRequest {
		return record.Diversion{Cause: record.TooLarge, Reason: fmt.Sprintf(
			"the record takes %d bytes in a request, and target.max_request is %d; raise that and the app's own limit, then redrive",
			r.size, s.policy.MaxRequest)}, true
	}
	return record.Diversion{}, false
}

// admit handles a record whose turn has come.
func (s *Scheduler) admit(r *entry) {
	why, diverted := s.diversion(r)
	switch {
	case !diverted:
		s.enqueue(r)
	case s.policy.strict() && why.Cause != record.Forwarded && why.Cause != record.Rule:
		t := r.troubled()
		t.reason, t.since = why.Reason, s.now
		s.setAside(r, stuck)
		s.observer.Stuck(r.Record, why)
	default:
		s.divert(r, why)
	}
}

// enqueue makes r ready.
func (s *Scheduler) enqueue(r *entry) {
	r.place = ready
	switch t := r.trouble; {
	case t != nil && t.crashes >= crashesToIsolate:
		s.suspects.push(r.seq, r)
	case t != nil && (r.hasFailed() || t.batchCap > 0):
		s.again.push(r.seq, r)
	default:
		s.fresh.push(r.seq, r)
	}
}

// ready counts the records that could be sent now.
func (s *Scheduler) ready() int { return len(s.fresh) + len(s.again) + len(s.suspects) }

func (s *Scheduler) skip(r *entry, cause record.Cause) {
	s.stats.Skipped[cause]++
	s.finish(r)
}

// finish is the only way for a record to be covered by a commit.
func (s *Scheduler) finish(r *entry) {
	p := r.part
	r.place = finished
	p.ledger.Finished(r.Record)
	if p.latest != nil && p.latest[string(r.Key)] == r {
		delete(p.latest, string(r.Key))
	}
	if l := r.lane; l != nil {
		l.out--
		s.advance(p, l)
	}
}
