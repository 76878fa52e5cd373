package simulation

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/keeper"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// This file plays the dead-letter topic, each member's keeper, and the operator of held keys.

const tendEvery = 300 * time.Millisecond

// The faults are those of TestSimulationKeepsThePromises. Every third seed has so few attempts that many keys are held.
func TestHeldKeysKeepThePromises(t *testing.T) {
	t.Parallel()
	var followers, redriven int
	for seed := *firstSeed; seed < *firstSeed+max(*seeds/6, 1); seed++ {
		rng := rand.New(rand.NewPCG(seed, 2))
		s := newSimulation(t, seed, func(p *dispatcher.Policy) {
			p.Hold, p.Retry.MaxBackoff = pick(rng, config.HoldFailures, config.HoldAll), pick(rng, 10*time.Second, p.Retry.Backoff)
			if seed%3 == 0 {
				p.Retry.Attempts, p.Retry.Backoff = 2, 100*time.Millisecond
			}
		})
		s.operating, s.lettersBudget = rng.IntN(2) == 0, pick[int64](rng, 4000, 1<<20)
		s.play()
		followers, redriven = followers+s.followers, redriven+s.redriven
	}
	t.Logf("%d records followed a held key, and %d letters were read back", followers, redriven)
	if *seeds >= 600 && (followers == 0 || redriven == 0) {
		t.Error("no key was held")
	}
}

type letter struct {
	*stored
	hold record.HoldID
}

// holdStore has a member commit what its holds store.
type holdStore struct {
	holds.Store
	a *assignment
}

func (s holdStore) SetHolds(list []holds.Stored) {
	s.Store.SetHolds(list)
	s.a.member.activeAt = s.a.now
}

func (a *assignment) keepHolds() {
	a.written = map[*record.Record]bool{}
	with := keeper.Holding(a.part)
	with.Store = holdStore{with.Store, a}
	a.member.sched.Hold(a.now, a.lanes, with, uint64(a.id))
}

// write stores a diverted record after a while, also if its member has crashed or lost the partition meanwhile.
func (w *world) write(m *member, write *dispatcher.Write) {
	s, why := w.find(write.Record), write.Why
	s.followed = s.followed || why.Cause == record.Held
	var owner *assignment
	for _, a := range m.assignments {
		if a.log.index == s.id.Partition && (owner == nil || owner.held[write.Record] == nil) {
			owner = a
		}
	}
	w.after(w.writeDelay(why), func() {
		if *trace {
			w.t.Logf("%s: %v, owner %d: written as %s, in hold %x", w.elapsed(), s.id, owner.id, why.Cause, why.Hold)
		}
		var at record.Place
		owner.written[write.Record] = why.Hold != 0
		switch {
		case why.Cause == record.Forwarded:
			s.over = true
			w.history.Discarded(owner.id, s.id)
		case why.Cause == record.Held:
			at, w.followers = w.storeLetter(s, why), w.followers+1
			w.history.Undecided(owner.id, s.id, true)
		case w.mustHold(s, why.Cause):
			at, w.dead[s] = w.storeLetter(s, why), why
			w.history.Undecided(owner.id, s.id, false)
		default:
			at, w.dead[s], s.over = w.storeLetter(s, why), why, true
			w.history.DeadLettered(owner.id, s.id)
		}
		m.sched.EndWrite(w.now, write, at)
		w.pump(m)
	})
}

// mustHold says what the settings promise of a letter, whatever its writer made of it.
func (w *world) mustHold(s *stored, cause record.Cause) bool {
	hasLane := w.policy.Ordering == config.OrderPartition || w.policy.Ordering == config.OrderKey && s.key != nil
	switch {
	case w.policy.Hold != config.HoldFailures && w.policy.Hold != config.HoldAll, cause == record.Operator, s.filtered():
		return false
	case !hasLane:
		return cause == record.Exhausted
	}
	return w.policy.Concurrency.PerKey == 1 && (cause == record.Exhausted || cause == record.Crashed || w.policy.Hold == config.HoldAll)
}

func (w *world) storeLetter(s *stored, why record.Diversion) record.Place {
	partition := int32(s.id.Offset) % int32(len(w.letters))
	if why.Partition != nil {
		partition = *why.Partition
	}
	w.letters[partition] = append(w.letters[partition], letter{s, why.Hold})
	return record.Place{Partition: partition, Offset: int64(len(w.letters[partition]) - 1)}
}

// tend looks at a member's holds, and goes on doing so while there are any.
func (w *world) tend(m *member) {
	if m.tending || !m.sched.TendHolds(w.now, holds.Access{}) {
		return
	}
	m.tending = true
	m.sched.ForgetHolds(m.sched.ClosedHolds())
	if w.operating {
		m.sched.FollowOrders(w.now, w.orders())
	}
	if !m.scanning {
		w.scan(m, m.sched.PlanScan(w.now, w.lettersBudget))
	}
	w.after(0, func() { w.pump(m) })
	w.after(tendEvery, func() {
		m.tending = false
		w.pump(m)
	})
}

func (w *world) scan(m *member, scan *holds.Scan) {
	if m.scanning = scan != nil; scan == nil {
		return
	}
	partitions, ends := scan.Begin(holds.Topic{Partitions: int32(len(w.letters))}), w.letters
	var read func(next int64)
	read = func(next int64) {
		if m.scanning = len(partitions) > 0; !m.scanning || m.crashed {
			return
		}
		partition := partitions[0]
		from, wanted := scan.Next(partition)
		var chosen []*holds.Letter
		for next = max(next, from); wanted && next < int64(len(ends[partition])) && len(chosen) < 20; next++ {
			if l := w.readLetter(record.Place{Partition: partition, Offset: next}); scan.Choose(l) {
				chosen = append(chosen, l)
			}
		}
		w.after(w.kafkaDelay(), func() {
			m.sched.AddLetters(w.now, chosen)
			if w.redriven += len(chosen); len(chosen) < 20 {
				if scan.End(partition) > 0 {
					w.t.Fatalf("seed %d: a hold's first letter was not found", w.seed)
				}
				partitions, next = partitions[1:], 0
			}
			w.pump(m)
			read(next)
		})
	}
	read(0)
}

func (w *world) readLetter(at record.Place) *holds.Letter {
	l := w.letters[at.Partition][at.Offset]
	r := &record.Record{Topic: "t", Partition: l.id.Partition, Offset: l.id.Offset, Key: l.key, TimestampMs: l.timestampMs, Plan: l.plan, Decoded: l.decoded}
	return &holds.Letter{Record: r, HoldID: l.hold, At: at}
}

func (w *world) unsendable(s *stored) bool {
	return s.size > w.policy.MaxRequest || s.plan != nil && s.plan.Divert.Cause == record.Rule
}

// orders discard the letters that can never be sent, and redrive the others that wait for an operator.
func (w *world) orders() (orders []holds.Order) {
	for _, log := range w.logs {
		commit, _ := offsets.Decode(log.base, log.metadata)
		for _, h := range slices.DeleteFunc(keeper.Holds(w.complete(commit)), func(h holds.Stored) bool {
			return h.Closed || h.At.Offset < 0 || h.Cause == record.Exhausted || h.Cause == record.Held
		}) {
			order := holds.Order{Hold: h.ID, Tries: h.Tries}
			if s := log.records[log.search(h.Next)]; w.unsendable(s) {
				order.DiscardBelow = h.Next + 1
				w.history.Discarded(log.owner.id, s.id)
			}
			orders = append(orders, order)
		}
	}
	return orders
}
