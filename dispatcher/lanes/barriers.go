package lanes

import "hash/maphash"

// When lanes are not by Kafka key, the records of one Kafka key may be in several. A barrier, such as a tombstone, goes
// after all earlier records of its Kafka key and before all later ones, in whichever lanes they are.
//
// So a Kafka key's unfinished records form a list of groups: each barrier alone, and the records between two barriers
// together. Only the first group's records get their turn. A record waits only for earlier ones, here as in its lane,
// so lanes cannot deadlock.
type group[T any] struct {
	part *Partition[T]
	// hash is that of the Kafka key. Keys that collide share a list, which keeps both in order.
	hash       uint64
	prev, next *group[T]
	records    int
	barrier    bool
	// blocked has the hashes of lanes whose next record was found to be in this group before it was the first.
	blocked []uint64
}

// Link notes a record's Kafka key, and whether it is a barrier. It comes before the record's Join, which must give it
// a lane. A record with a null key has no others to keep order with.
func (s *Lanes[T]) Link(p *Partition[T], kafkaKey []byte, barrier bool, place *Place[T]) {
	if kafkaKey == nil {
		return
	}
	hash := maphash.Bytes(s.seed, kafkaKey)
	last := p.lastGroups[hash]
	if last == nil || last.barrier || barrier {
		g := &group[T]{part: p, hash: hash, prev: last, barrier: barrier}
		if last != nil {
			last.next = g
		}
		if p.lastGroups == nil {
			p.lastGroups = map[uint64]*group[T]{}
		}
		p.lastGroups[hash], last = g, g
	}
	last.records++
	place.group = last
}

// blocked reports whether the record waits for an earlier group.
func (p *Place[T]) blocked() bool { return p.group != nil && p.group.prev != nil }

// block has a lane advanced when the group of its next record becomes the first.
func (l *lane[T]) block() {
	if g := l.head.group; l.blockedBy != g {
		l.blockedBy, g.blocked = g, append(g.blocked, l.hash)
	}
}

// leaveGroup takes out a record that is finished.
func (s *Lanes[T]) leaveGroup(place *Place[T]) {
	g := place.group
	place.group = nil
	if g.records--; g.records > 0 {
		return
	}
	prev, next := g.prev, g.next
	g.prev, g.next = nil, nil
	if prev != nil {
		prev.next = next
	}
	switch {
	case next != nil:
		next.prev = prev
	case prev != nil:
		g.part.lastGroups[g.hash] = prev
	default:
		delete(g.part.lastGroups, g.hash)
	}
	if next != nil && prev == nil {
		s.unblock(next)
	}
}

func (s *Lanes[T]) unblock(first *group[T]) {
	for _, hash := range first.blocked {
		if l := first.part.lanes[hash]; l != nil {
			s.advance(l)
		}
	}
	first.blocked = nil
}
