package dispatcher

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/dispatcher/lanes"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// This file takes source records into holds. letters.go takes them out again.

// holding is a partition's holds, and the records that have to do with them.
type holding struct {
	name record.TopicPartition
	set  *holds.Set
	// parked has the records that are asked about again at each TendHolds.
	parked map[*entry]struct{}
	// letters has a lane for each hold that has letters here. Its key's source records wait in another.
	letters map[*holds.Hold]*lanes.Partition[*entry]
}

// Holding is what a partition needs so that its dead letters can hold their keys.
type Holding struct {
	Name      record.TopicPartition
	Store     holds.Store
	Inherited []holds.Stored
}

// Hold lets a partition's dead letters hold their keys. It must come before the partition's first record. seed must
// differ from every earlier owner's.
func (s *Scheduler) Hold(now time.Time, p *Partition, with Holding, seed uint64) {
	settings := holds.Settings{FirstWait: s.policy.Retry.MaxBackoff, Parallel: s.policy.Concurrency.PerKey > 1}
	p.holding = &holding{
		name: with.Name, set: holds.NewSet(now, settings, with.Store, with.Inherited, seed),
		parked: map[*entry]struct{}{}, letters: map[*holds.Hold]*lanes.Partition[*entry]{},
	}
	s.holding = append(s.holding, p)
}

// heldBack takes a source record whose turn has come, if its key has a hold.
func (s *Scheduler) heldBack(r *entry) bool {
	set := r.part.holding.set
	if !set.HoldsKeys() || r.letter() != nil {
		return false
	}
	h := set.Of(s.policy.heldBy(r.Record), r.Offset)
	if s.isBarrier(r) {
		return s.barrierWaits(r, h)
	}
	if h == nil {
		return false
	}
	s.announce(h, r)
	r.troubled().hold = h
	s.obey(r, h.Step(s.clock, r.Offset))
	return true
}

// obey takes the step that r's hold has decided on.
func (s *Scheduler) obey(r *entry, step holds.Step) {
	t := r.trouble
	h := t.hold
	if step != holds.Wait && step != holds.Write {
		t.hold = nil
	}
	switch step {
	case holds.Wait:
		s.park(r, record.Diversion{Reason: "an earlier dead letter holds its key"})
	case holds.Write:
		s.divert(r, h.Letter(t.diversion))
	case holds.Finish:
		s.finish(r)
	case holds.Deliver:
		s.admit(r)
	case holds.Refused:
		s.waitInSource(r, t.diversion)
	}
}

func (s *Scheduler) park(r *entry, why record.Diversion) {
	s.setAside(r, parked, why)
	r.part.holding.parked[r] = struct{}{}
}

// giveUp takes a record that is to go to a topic, and has its key held if the policy says so. A record with no
// lane has a hold only in order to be tried again. One that shares its turn has none, since a try would exceed per_key.
func (s *Scheduler) giveUp(r *entry, why record.Diversion) {
	laneKey := s.policy.heldBy(r.Record)
	retried := why.Cause == record.Exhausted && s.policy.LaneKey(r.Record) == nil
	skipped := r.Plan != nil && r.Plan.Skip != ""
	switch p := r.part; {
	case p.holding == nil, !s.policy.holds(why.Cause), skipped, laneKey == nil && !retried:
		s.divert(r, why)
	case r.letter() != nil:
		s.holdAgain(r, why, 0)
	case p.closed:
		s.forget(r)
	case s.refusal(r) != "":
		s.waitInSource(r, why)
	default:
		t := r.troubled()
		t.hold, t.unheld = p.holding.set.Propose(s.clock, laneKey, r.Record, why), false
		s.announce(t.hold, r)
		s.park(r, why)
	}
}

// refusal says why no hold can begin for a record, or is empty.
func (s *Scheduler) refusal(r *entry) string {
	if s.isBarrier(r) {
		return barrierRefusal
	}
	if s.policy.Ordering == config.OrderPartition {
		return "with ordering: partition, the whole partition waits in place"
	}
	return r.part.holding.set.Refusal(s.clock)
}

// waitInSource keeps a record that can have no hold. If the app has failed it, it goes on being tried.
func (s *Scheduler) waitInSource(r *entry, why record.Diversion) {
	t := r.troubled()
	if !t.unheld {
		s.observer.Unheld(r.Record, why, s.refusal(r))
	}
	t.unheld = true
	if _, unsendable := s.diversion(r); unsendable {
		s.park(r, why)
		return
	}
	t.retry.At, t.retry.UntilAck = s.now+s.policy.Retry.MaxBackoff, false
	s.enqueue(r)
}

// TendHolds moves the holds on, and reports whether there are any. While there are, call it several times a second.
func (s *Scheduler) TendHolds(now time.Time, access holds.Access) (active bool) {
	s.tick(now)
	healed := false
	for _, p := range s.holding {
		h := p.holding
		if h.set.Tend(now, access); !p.closed && len(h.parked) > 0 {
			s.resumeParked(h)
		}
		healed = h.set.TakeHealed() || healed
		active = active || h.set.Active() || len(h.parked) > 0
	}
	if healed {
		for _, set := range s.openSets() {
			set.Hurry()
		}
	}
	return active
}

func (s *Scheduler) resumeParked(h *holding) {
	for _, r := range slices.SortedFunc(maps.Keys(h.parked), func(a, b *entry) int { return cmp.Compare(a.seq, b.seq) }) {
		switch t := r.trouble; {
		case t.awaits != nil:
			if t.awaits.Ended() {
				s.takeBack(r)
				s.admit(r)
			}
		case t.hold != nil:
			if step := t.hold.Step(s.clock, r.Offset); step != holds.Wait {
				s.takeBack(r)
				s.obey(r, step)
			}
		case t.letter != nil:
			if h.set.MaySend(s.clock) {
				s.takeBack(r)
				s.enqueue(r)
			}
		case s.refusal(r) == "":
			s.takeBack(r)
			s.giveUp(r, t.diversion)
		}
	}
}

func (s *Scheduler) openSets() (sets []*holds.Set) {
	for _, p := range s.holding {
		if !p.closed {
			sets = append(sets, p.holding.set)
		}
	}
	return sets
}

// flushHolds has the next commit, which may be the last, carry the holds as they are.
func (s *Scheduler) flushHolds(parts []*Partition) {
	for _, p := range parts {
		if p.holding != nil {
			p.holding.set.Flush(s.clock)
		}
	}
}

// FollowOrders applies what operators have asked of the holds.
func (s *Scheduler) FollowOrders(now time.Time, orders []holds.Order) {
	for _, set := range s.openSets() {
		set.Follow(now, orders)
	}
}

// HeldPartitions names the partitions that have holds.
func (s *Scheduler) HeldPartitions() (names []record.TopicPartition) {
	for _, p := range s.holding {
		if !p.closed && p.holding.set.Active() {
			names = append(names, p.holding.name)
		}
	}
	return names
}

// ClosedHolds returns the holds that only lack their receipt. ForgetHolds must follow that.
func (s *Scheduler) ClosedHolds() (ids []record.HoldID) {
	for _, set := range s.openSets() {
		ids = append(ids, set.Closed()...)
	}
	return ids
}

// ForgetHolds drops holds that ClosedHolds returned.
func (s *Scheduler) ForgetHolds(ids []record.HoldID) {
	done := make(map[record.HoldID]bool, len(ids))
	for _, id := range ids {
		done[id] = true
	}
	for _, set := range s.openSets() {
		set.Forget(done)
	}
}

// Holds runs do with the scheduler, for the methods that tend holds and bring their letters back.
func (d *Dispatcher) Holds(do func(s *Scheduler, now time.Time)) {
	d.step(func() { do(d.sched, time.Now()) })
}
