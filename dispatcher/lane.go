package dispatcher

import (
	"hash/maphash"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Ledger hears what becomes of a partition's records. It is called in the middle of a scheduler's
// step, so it must neither block nor call back.
type Ledger interface {
	// Finished says that a commit may cover r.
	Finished(r *record.Record)
	// Failed gives the counts that r's next owner should inherit.
	Failed(r *record.Record, attempts, crashes int)
}

// Partition is one assignment of a partition: its records and their lanes.
type Partition struct {
	ledger Ledger
	// lanes is keyed by a seeded 64-bit hash. Keys that collide share a lane, which keeps both in order.
	lanes map[uint64]*lane
	// latest has each key's newest record, under keep_latest.
	latest map[string]*entry
	// active counts the records that are in flight, doubted or diverting.
	active int
	closed bool
}

// Idle reports whether none of the partition's records is with the app or on its way to a topic.
func (p *Partition) Idle() bool { return p.active == 0 }

// lane is the records of one key. It exists only while the key has an unfinished record.
type lane struct {
	hash uint64
	// head and tail end the list of records that wait for their turn.
	head, tail *entry
	waiting    int
	// out counts the records whose turn has come and that are not finished.
	out int
}

// laneKey returns what r is ordered by, or nil if it is not ordered.
func (s *Scheduler) laneKey(r *entry) []byte {
	switch {
	case s.policy.Ordering == config.OrderNone:
		return nil
	case s.policy.Ordering == config.OrderPartition:
		return []byte{}
	case r.Plan != nil && r.Plan.OrderingKey != nil:
		return r.Plan.OrderingKey
	}
	return r.Key
}

// join puts a new record at the end of its lane.
func (s *Scheduler) join(r *entry) {
	key := s.laneKey(r)
	if key == nil {
		s.admit(r)
		return
	}
	hash := maphash.Bytes(s.hashSeed, key)
	l := r.part.lanes[hash]
	if l == nil {
		l = s.newLane(hash)
		r.part.lanes[hash] = l
	}
	r.lane = l
	if s.policy.Ordering == config.OrderKey {
		s.hot.sample(r, hash, key)
	}
	s.link(r, l.tail, nil)
	s.advance(r.part, l)
}

func (s *Scheduler) newLane(hash uint64) *lane {
	if len(s.spareLanes) == 0 {
		return &lane{hash: hash}
	}
	l := s.spareLanes[len(s.spareLanes)-1]
	s.spareLanes = s.spareLanes[:len(s.spareLanes)-1]
	l.hash = hash
	return l
}

// advance gives waiting records their turn, as far as per_key allows, and forgets an empty lane.
func (s *Scheduler) advance(p *Partition, l *lane) {
	if p.closed {
		return
	}
	for l.head != nil && l.out < s.policy.Concurrency.PerKey {
		s.admit(s.unlink(l.head))
	}
	if l.head == nil && l.out == 0 {
		const mostSpare = 8192
		delete(p.lanes, l.hash)
		if len(s.spareLanes) < mostSpare {
			s.spareLanes = append(s.spareLanes, l)
		}
	}
}

// link makes r wait in its lane, between prev and next.
func (s *Scheduler) link(r, prev, next *entry) {
	l := r.lane
	r.place, r.prev, r.next = waiting, prev, next
	if prev == nil {
		l.head = r
	} else {
		prev.next = r
	}
	if next == nil {
		l.tail = r
	} else {
		next.prev = r
	}
	l.waiting++
	s.waiting++
}

// unlink ends r's wait and counts it as out.
func (s *Scheduler) unlink(r *entry) *entry {
	l := r.lane
	if r.prev == nil {
		l.head = r.next
	} else {
		r.prev.next = r.next
	}
	if r.next == nil {
		l.tail = r.prev
	} else {
		r.next.prev = r.prev
	}
	r.prev, r.next = nil, nil
	l.waiting--
	l.out++
	s.waiting--
	return r
}

// supersede makes r its key's newest record. The one before it goes now if it is in a lane's list,
// and otherwise when it would next be sent.
func (s *Scheduler) supersede(r *entry) {
	if _, diverted := s.diversion(r); diverted || r.Key == nil {
		return
	}
	older := r.part.latest[string(r.Key)]
	r.part.latest[string(r.Key)] = r
	switch {
	case older == nil:
	case older.place == waiting:
		s.skip(s.unlink(older), record.Superseded)
	default:
		older.superseded = true
	}
}
