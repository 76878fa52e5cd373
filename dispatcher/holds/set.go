package holds

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

const (
	// Most is the number of holds that a partition may have.
	Most = 10_000

	// A proposal that no commit has stored in storeTimeout is refused, and so are all others for refusalTime.
	storeTimeout = 10 * time.Second
	refusalTime  = 20 * time.Second
	// A process that has not tended its holds for this long may have been frozen, and have lost the partition.
	longestPause = 2 * time.Second
	// After a start, letters are tried this soon. Another key's healing brings a try forward to leastWait after the last.
	startWait = time.Second
	leastWait = 5 * time.Second
)

// Store is a partition's commits. Its methods must neither block nor call back.
type Store interface {
	// SetHolds replaces the list that the commits carry.
	SetHolds(list []Stored)
	// HoldsStored reports whether Kafka has confirmed a commit of the last list.
	HoldsStored() bool
	// Covers reports whether earlier owners finished the record with this offset and Kafka key.
	Covers(offset int64, key []byte) bool
}

// Settings are a subscription's.
type Settings struct {
	// FirstWait is the time from a dead letter to its first try.
	FirstWait time.Duration
	// Parallel says that a lane may have several records with the app, so that it keeps no order.
	Parallel bool
}

// Access is what is known of the dead-letter topic.
type Access struct {
	// Topic is the fingerprint of its id; zero if unknown.
	Topic uint32
	// Refusal, unless empty, says why its letters cannot be read back.
	Refusal string
}

// Set is the holds of one assignment of a partition. It is not safe for concurrent use.
type Set struct {
	settings Settings
	store    Store
	rng      *rand.Rand

	// all is in the order in which the holds began. byLane has those that keep a key from the app.
	all    []*Hold
	byID   map[record.HoldID]*Hold
	byLane map[Lane]*Hold
	// byOffset has the inherited holds without a lane, whose one record the source may bring again.
	byOffset map[int64]*Hold

	// changed says that the store lacks something. storingSince is zero unless a list is being stored.
	changed      bool
	storingSince time.Time
	// grown says that it lacks some followers, which only the last list needs.
	grown bool
	// terse leaves keys and reasons out of the lists, once one may have been too long to store.
	terse        bool
	refusedUntil time.Time
	topic        uint32
	refusal      string

	tendedAt time.Time
	// unsure says that no commit has shown the partition to be ours since a start or a pause. unsureListed says
	// that the list which is being stored will.
	unsure, unsureListed bool
	healed               bool
}

// NewSet goes on with the holds that earlier owners stored. seed picks the ids of new ones.
func NewSet(now time.Time, settings Settings, store Store, inherited []Stored, seed uint64) *Set {
	s := &Set{
		settings: settings, store: store, rng: rand.New(rand.NewPCG(seed, 2)), //nolint:gosec // Ids need only differ.
		byID: map[record.HoldID]*Hold{}, byLane: map[Lane]*Hold{}, byOffset: map[int64]*Hold{},
		tendedAt: now, unsure: len(inherited) > 0, changed: len(inherited) > 0,
	}
	for _, stored := range inherited {
		h := s.add(stored)
		if h.Lane == (Lane{}) && h.At.Offset >= 0 && !h.Closed {
			s.byOffset[h.Last] = h
		}
		switch {
		case h.Closed, h.At.Offset < 0:
			// The record of a hold that was never placed is unfinished, and comes from the source again.
			h.enter(closing)
		case h.Cause == record.Held:
			h.release()
		case h.Cause == record.Exhausted:
			h.phase, h.retryAt = waiting, now.Add(min(startWait, settings.FirstWait))
		default:
			h.phase = waiting
		}
	}
	return s
}

func (s *Set) add(stored Stored) *Hold {
	h := &Hold{Stored: stored, set: s, through: -1}
	s.all, s.byID[h.ID] = append(s.all, h), h
	// A key can have closed holds beside its open one.
	if other := s.byLane[h.Lane]; h.Lane != (Lane{}) && (other == nil || other.Closed) {
		s.byLane[h.Lane] = h
	}
	return h
}

func (s *Set) free(h *Hold) {
	if s.byLane[h.Lane] == h {
		delete(s.byLane, h.Lane)
	}
	if s.byOffset[h.Last] == h {
		delete(s.byOffset, h.Last)
	}
}

func (s *Set) remove(match func(*Hold) bool) {
	s.all = slices.DeleteFunc(s.all, func(h *Hold) bool {
		if !match(h) {
			return false
		}
		s.free(h)
		delete(s.byID, h.ID)
		s.changed = true
		return true
	})
}

// Of returns the hold that has a say on the source record at an offset, or nil.
func (s *Set) Of(laneKey []byte, offset int64) *Hold {
	if h := s.byOffset[offset]; h != nil || laneKey == nil {
		return h
	}
	return s.byLane[laneOf(laneKey)]
}

// HoldsKeys reports whether Of can find anything.
func (s *Set) HoldsKeys() bool { return len(s.byLane)+len(s.byOffset) > 0 }

// Refusal says why no hold can begin now, or is empty.
func (s *Set) Refusal(now time.Time) string {
	switch {
	case s.refusal != "":
		return s.refusal
	case len(s.all) >= Most:
		return fmt.Sprintf("the partition has %d held keys already", Most)
	case now.Before(s.refusedUntil):
		return "no commit could store more held keys; see the log for failed commits or writes to the state topic"
	}
	return ""
}

// Propose begins a hold for a record that is to be a dead letter, or returns nil if there is a Refusal. With a nil
// laneKey the hold has only that letter.
func (s *Set) Propose(now time.Time, laneKey []byte, r *record.Record, why record.Diversion) *Hold {
	if s.Refusal(now) != "" {
		return nil
	}
	stored := Stored{
		ID: record.HoldID(s.rng.Uint64() | 1), Lane: laneOf(laneKey), Next: r.Offset, At: record.Place{Offset: -1}, Since: now.Unix(),
	}
	stored.describe(r, why)
	h := s.add(stored)
	h.opening, s.changed = true, true
	return h
}

// Active reports whether Tend has work, now or later. While it does, call Tend several times a second.
func (s *Set) Active() bool { return len(s.all) > 0 || s.changed }

// Tend stores what has changed, and moves on the holds that waited for that. One list is stored at a time, or
// under steady change none would ever be confirmed.
func (s *Set) Tend(now time.Time, access Access) {
	s.notePause(now)
	s.tendedAt, s.topic, s.refusal = now, access.Topic, access.Refusal
	if s.refusal != "" {
		s.refuseProposals()
	}
	switch {
	case s.storingSince.IsZero():
	case s.store.HoldsStored():
		s.confirm(now)
	case now.Sub(s.storingSince) < storeTimeout:
		return
	default:
		// The list may be too long for a commit, with no state topic to take it. A shorter one lets the rest go on.
		s.terse, s.changed, s.refusedUntil = true, true, now.Add(refusalTime)
		s.refuseProposals()
	}
	s.storeChanges(now)
}

func (s *Set) refuseProposals() {
	for _, h := range s.all {
		if h.phase == proposed {
			h.refuse()
		}
	}
}

func (s *Set) confirm(now time.Time) {
	s.storingSince, s.unsure = time.Time{}, s.unsure && !s.unsureListed
	for _, h := range s.all {
		if h.listed {
			h.confirm(now)
		}
	}
}

// Flush gives the store all that it lacks, without waiting for the list before.
func (s *Set) Flush(now time.Time) {
	s.changed = s.changed || s.grown
	s.storeChanges(now)
}

func (s *Set) storeChanges(now time.Time) {
	if !s.changed {
		return
	}
	s.remove(func(h *Hold) bool { return h.phase == refused })
	list := make([]Stored, len(s.all))
	for i, h := range s.all {
		if list[i], h.listed = h.Stored, true; s.terse {
			list[i].Key, list[i].Reason = nil, ""
		}
	}
	s.changed, s.grown, s.storingSince, s.unsureListed = false, false, now, true
	s.store.SetHolds(list)
}

func (s *Set) notePause(now time.Time) {
	if now.Sub(s.tendedAt) > longestPause && len(s.all) > 0 {
		s.tendedAt, s.unsure, s.unsureListed, s.changed = now, true, false, true
	}
}

// MaySend reports whether letters may go to the app. A process that wakes from a freeze must not send one that
// the partition's next owner has long since followed with later records.
func (s *Set) MaySend(now time.Time) bool {
	s.notePause(now)
	return !s.unsure
}

// TakeHealed reports whether a letter that was tried has gone through since the last call.
func (s *Set) TakeHealed() (healed bool) {
	healed, s.healed = s.healed, false
	return healed
}

// Hurry brings the next tries forward, because the app has taken another hold's letter.
func (s *Set) Hurry() {
	for _, h := range s.all {
		if soonest := h.triedAt.Add(min(leastWait, s.settings.FirstWait)); h.retryAt.After(soonest) {
			h.retryAt = soonest
		}
	}
}

// Follow applies an operator's orders. One that has been followed before does nothing.
func (s *Set) Follow(now time.Time, orders []Order) {
	for _, o := range orders {
		switch h := s.byID[o.Hold]; {
		case h == nil:
		case o.DiscardBelow > 0:
			h.discardBelow = max(h.discardBelow, o.DiscardBelow)
			h.applyDiscard()
		case h.phase == waiting && h.Tries == o.Tries:
			h.retryAt = now
		}
	}
}

// Closed returns the holds that only lack their receipt.
func (s *Set) Closed() (ids []record.HoldID) {
	for _, h := range s.all {
		if h.phase == closed {
			ids = append(ids, h.ID)
		}
	}
	return ids
}

// Forget drops closed holds.
func (s *Set) Forget(ids map[record.HoldID]bool) {
	s.remove(func(h *Hold) bool { return ids[h.ID] })
}

// Has reports whether h is one of this set's.
func (s *Set) Has(h *Hold) bool { return h.set == s }
