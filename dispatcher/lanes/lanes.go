// Package lanes owns whose turn it is. A lane is the unfinished records of one key in one partition, in order.
package lanes

import (
	"hash/maphash"
	"iter"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// Lanes has the lanes of all partitions. T is the caller's record.
type Lanes[T any] struct {
	perKey  int
	onTurn  func(T)
	seed    maphash.Seed
	waiting int
	spare   []*lane[T]
	hot     sketch[T]
}

// Partition has one partition's lanes. The zero value is ready for use.
type Partition[T any] struct {
	// Name is only for reports of hot keys.
	Name record.TopicPartition
	// lanes is keyed by a seeded 64-bit hash. Keys that collide share a lane, which keeps both in order.
	lanes map[uint64]*lane[T]
	// lastGroups has the newest group of each Kafka key that was linked.
	lastGroups map[uint64]*group[T]
	closed     bool
}

// lane exists only while its key has an unfinished record.
type lane[T any] struct {
	part *Partition[T]
	hash uint64
	// head and tail end the list of records that wait for their turn.
	head, tail *Place[T]
	waiting    int32
	// active counts the records whose turn has come and that are not finished.
	active int32
	// blockedBy is the group that last noted this lane as blocked.
	blockedBy *group[T]
}

// Place is a record's place in its lane. The caller's record holds it, so that joining allocates nothing.
type Place[T any] struct {
	record T
	// lane is nil for a record that has no order to keep.
	lane       *lane[T]
	prev, next *Place[T]
	// group is nil unless the record was linked to its Kafka key.
	group *group[T]
}

// New returns lanes in which perKey records of a key have their turn at once. onTurn hears of each record whose
// turn comes, and must not call back.
func New[T any](perKey int, onTurn func(T)) *Lanes[T] {
	return &Lanes[T]{perKey: perKey, onTurn: onTurn, seed: maphash.MakeSeed()}
}

// Join puts a record at the end of its key's lane. With a nil key it has no lane, and its turn comes at once.
func (s *Lanes[T]) Join(p *Partition[T], key []byte, place *Place[T], record T) {
	if key == nil {
		s.onTurn(record)
		return
	}
	hash := maphash.Bytes(s.seed, key)
	l := p.lanes[hash]
	if l == nil {
		l = s.newLane(p, hash)
	}
	place.record, place.lane = record, l
	s.hot.sample(p, hash, key)
	s.link(place, l.tail, nil)
	s.advance(l)
}

// Leave takes out a record that is finished, whether or not its turn had come.
func (s *Lanes[T]) Leave(place *Place[T]) {
	l := place.lane
	if l == nil || l.part.closed {
		return
	}
	s.TakeEarly(place)
	place.lane = nil
	l.active--
	s.advance(l)
	if place.group != nil {
		s.leaveGroup(place)
	}
}

// TakeEarly gives a waiting record its turn now, without a call of onTurn. It leaves any other as it is.
func (s *Lanes[T]) TakeEarly(place *Place[T]) {
	if !place.Waiting() {
		return
	}
	l := place.lane
	if place.prev == nil {
		l.head = place.next
	} else {
		place.prev.next = place.next
	}
	if place.next == nil {
		l.tail = place.prev
	} else {
		place.next.prev = place.prev
	}
	place.prev, place.next = nil, nil
	l.waiting--
	l.active++
	s.waiting--
}

// PutBack makes a record that was taken early wait again, ahead of all others.
func (s *Lanes[T]) PutBack(place *Place[T]) {
	if l := place.lane; !l.part.closed {
		l.active--
		s.link(place, nil, l.head)
	}
}

// Close forgets a partition's lanes. No record of it gets a turn afterwards.
func (s *Lanes[T]) Close(p *Partition[T]) {
	for _, l := range p.lanes {
		// A call that is still under way must not keep the waiting records in memory.
		s.waiting -= int(l.waiting)
		l.head, l.tail, l.waiting = nil, nil, 0
	}
	p.lanes, p.lastGroups, p.closed = nil, nil, true
	s.hot.dropClosed()
}

// Waiting counts the records that wait for their turn.
func (s *Lanes[T]) Waiting() int { return s.waiting }

// Waiting yields the partition's records that wait for their turn.
func (p *Partition[T]) Waiting() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, l := range p.lanes {
			for place := l.head; place != nil; place = place.next {
				if !yield(place.record) {
					return
				}
			}
		}
	}
}

// Beyond returns the ends of the partition's lanes that do not fit. The lanes of the healthy records share one total in
// equal parts, and all others another. So many troubled keys do not leave a healthy one without room.
func (p *Partition[T]) Beyond(total int64, healthy []*Place[T], weigh func(T) int64) (beyond []T) {
	isHealthy, sharing := map[*lane[T]]bool{}, map[bool]int64{}
	for _, place := range healthy {
		isHealthy[place.lane] = true
	}
	for _, l := range p.lanes {
		if l.head != nil {
			sharing[isHealthy[l]]++
		}
	}
	for _, l := range p.lanes {
		var weight int64
		among := sharing[isHealthy[l]]
		for place := l.head; place != nil; place = place.next {
			if weight += weigh(place.record); weight > total/among {
				beyond = append(beyond, place.record)
			}
		}
	}
	return beyond
}

// Waiting reports whether the record waits for its turn.
func (p *Place[T]) Waiting() bool { return p.lane != nil && (p.prev != nil || p.lane.head == p) }

// Next returns the first record that waits in the same lane, unless that also waits for another lane.
func (p *Place[T]) Next() (record T, ok bool) {
	if p.lane == nil || p.lane.head == nil || p.lane.head.blocked() {
		return record, false
	}
	return p.lane.head.record, true
}

// Last returns the last record that waits in the same lane.
func (p *Place[T]) Last() (record T, ok bool) {
	if p.lane == nil || p.lane.tail == nil {
		return record, false
	}
	return p.lane.tail.record, true
}

// Followers yields the records that wait in the same lane.
func (p *Place[T]) Followers() iter.Seq[T] {
	return func(yield func(T) bool) {
		if p.lane == nil {
			return
		}
		for place := p.lane.head; place != nil; place = place.next {
			if !yield(place.record) {
				return
			}
		}
	}
}

// Behind counts the records that wait in the same lane.
func (p *Place[T]) Behind() int {
	if p.lane == nil {
		return 0
	}
	return int(p.lane.waiting)
}

// SharesLane reports whether both records are in one lane.
func (p *Place[T]) SharesLane(other *Place[T]) bool { return p.lane != nil && p.lane == other.lane }

func (s *Lanes[T]) newLane(p *Partition[T], hash uint64) (l *lane[T]) {
	if last := len(s.spare) - 1; last >= 0 {
		l, s.spare = s.spare[last], s.spare[:last]
	} else {
		l = new(lane[T])
	}
	if p.lanes == nil {
		p.lanes = map[uint64]*lane[T]{}
	}
	l.part, l.hash, p.lanes[hash] = p, hash, l
	return l
}

// advance gives waiting records their turn, as far as perKey and barriers allow, and forgets an empty lane.
func (s *Lanes[T]) advance(l *lane[T]) {
	for l.head != nil && int(l.active) < s.perKey {
		next := l.head
		if next.blocked() {
			l.block()
			break
		}
		s.TakeEarly(next)
		s.onTurn(next.record)
	}
	if l.active == 0 && l.head == nil {
		const mostSpare = 8192
		delete(l.part.lanes, l.hash)
		if l.part, l.blockedBy = nil, nil; len(s.spare) < mostSpare {
			s.spare = append(s.spare, l)
		}
	}
}

// link makes a record wait in its lane, between prev and next.
func (s *Lanes[T]) link(place, prev, next *Place[T]) {
	l := place.lane
	place.prev, place.next = prev, next
	if prev == nil {
		l.head = place
	} else {
		prev.next = place
	}
	if next == nil {
		l.tail = place
	} else {
		next.prev = place
	}
	l.waiting++
	s.waiting++
}
