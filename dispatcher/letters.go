package dispatcher

import (
	"math"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/blame"
	"github.com/pushka-sidecar/pushka/dispatcher/destination"
	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/dispatcher/lanes"
	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// skippedLetter is what becomes of a letter that the stages would discard: it stays a dead letter, as in a redrive.
var skippedLetter = record.Diversion{Cause: record.Rule, Reason: "it was held, and now a rule or tombstones: skip would discard it"}

// PlanScan returns the reading of the dead-letter topic that the holds need now, or nil. budget bounds the bytes
// of their letters in memory.
func (s *Scheduler) PlanScan(now time.Time, budget int64) *holds.Scan {
	return holds.Plan(now, s.openSets(), budget)
}

// AddLetters takes the letters that a scan has chosen, in the same order.
func (s *Scheduler) AddLetters(now time.Time, letters []*holds.Letter) {
	s.tick(now)
	waiting, added := s.lanes.Waiting(), 0
	for _, l := range letters {
		i := slices.IndexFunc(s.holding, func(p *Partition) bool { return p.holding.set.Has(l.Hold) })
		if i >= 0 && !s.holding[i].closed && l.Current() {
			s.addLetter(s.holding[i], l)
			added++
		}
	}
	s.app.Added(added-(s.lanes.Waiting()-waiting), s.now)
}

func (s *Scheduler) addLetter(p *Partition, l *holds.Letter) {
	if plan := l.Record.Plan; plan != nil && plan.Skip != "" {
		l.Record.Plan = &record.Plan{Skip: plan.Skip, Divert: skippedLetter}
	}
	r := s.newEntry(p, l.Record)
	if r.Decoded {
		s.trickle.Decoded()
	}
	r.size = int32(min(s.size(l.Record), math.MaxInt32)) //nolint:gosec // Capped.
	t := r.troubled()
	if t.letter = l; l.Try {
		// It goes as a retry, so that it takes nothing from the keys that are healthy.
		t.since, t.reason, t.retry = s.now, l.Hold.Reason, destination.Retry{At: s.now, Seq: r.seq, Tries: 1}
	}
	lane := p.holding.letters[l.Hold]
	if lane == nil {
		lane = &lanes.Partition[*entry]{Name: p.holding.name}
		p.holding.letters[l.Hold] = lane
	}
	s.lanes.Join(lane, append([]byte{}, l.Hold.Key...), &r.place, r)
}

func (s *Scheduler) finishLetter(r *entry) {
	l := r.letter()
	if l.Finished() {
		delete(r.part.holding.letters, l.Hold)
	}
	if l.Try {
		s.observer.Released(r.Record)
	}
}

// endsTry reports whether a failure sends a hold's first letter back to wait. A reject that would decide the
// letter is left to the judge, who believes it as it would any other.
func (s *Scheduler) endsTry(r *entry, try blame.Try) bool {
	if l := r.letter(); l == nil || !l.Try || try.Shared && try.Kind != verdict.Broken {
		return false
	}
	rejects := try.Kind == verdict.Reject || try.Kind == verdict.Permanent || try.Kind == verdict.Oversize
	return !rejects || s.policy.holds(record.Rejected)
}

// holdAgain leaves a letter that has failed where it is stored, and forgets those that wait behind it.
func (s *Scheduler) holdAgain(r *entry, why record.Diversion, leastWait time.Duration) {
	l, letters := r.letter(), r.part.holding.letters
	s.forget(r)
	if lane := letters[l.Hold]; lane != nil {
		s.lanes.Close(lane)
		delete(letters, l.Hold)
	}
	l.Failed(s.clock, why, leastWait)
}

func (s *Scheduler) closeLetters(p *Partition) {
	if p.holding == nil {
		return
	}
	for _, lane := range p.holding.letters {
		s.lanes.Close(lane)
	}
	clear(p.holding.letters)
}
