// Package offsets knows which offsets of a partition are finished, and owns the format in which a
// commit's metadata hands that knowledge to the partition's next owner.
package offsets

import (
	"hash/crc32"
	"slices"
	"sort"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// State is what one commit says about a partition.
type State struct {
	// Base is the committed offset. Everything below it is finished.
	Base int64
	// Marks are the finished offsets from Base on, except for the records that Waiting names. They are
	// ascending, and never touch each other.
	Marks []Range
	// Waiting is ascending by From, and has no fingerprint twice.
	Waiting []WaitingKey
	// Done counts the finished offsets above Base where the marks do not tell, and is otherwise zero. It is
	// only ever shown to people.
	Done int64
	// Epoch is the latest leader epoch among the marked records; -1 if the broker gave none.
	Epoch int32
	// Failing has the counts of unfinished records that have failed, ascending by offset.
	Failing []Failure
	// Handovers has the unfinished records that earlier owners may still have with their apps.
	Handovers []Handover

	// Entries are ascending by key. With EntriesOutdated they are a list from before the commit, or none at all.
	Entries         []Entry
	EntriesOutdated bool
	// Outside names what the commit has no room for. Complete takes that in.
	Outside Pointer

	// Topic is a fingerprint of the topic's id, which tells a recreated topic from the old one;
	// zero if unknown.
	Topic uint32
	// Request is the id of the last operator request applied, and Paused is what that asked for.
	Request int64
	Paused  bool
}

// Range is the offsets from From up to, but not including, To.
type Range struct{ From, To int64 }

// WaitingKey takes the records with this fingerprint out of the marks, from an offset on.
type WaitingKey struct {
	Fingerprint uint32
	From        int64
}

// fingerprint is part of the stored format. It is of the key's bytes as Kafka holds them, which are the
// same for every owner, as an ordering key need not be.
func fingerprint(key []byte) uint32 { return crc32.Checksum(key, castagnoli) }

// Failure is what has been counted against a record.
type Failure struct {
	Offset int64
	record.Failures
}

// Covers reports whether the commit says that the record with this offset and key is finished.
func (s State) Covers(offset int64, key []byte) bool {
	own := fingerprint(key)
	s.Waiting = slices.DeleteFunc(slices.Clone(s.Waiting), func(k WaitingKey) bool { return k.Fingerprint != own })
	return s.Finished(offset)
}

// Finished reports whether the commit covers offset, whichever key its record has.
func (s State) Finished(offset int64) bool {
	if offset < s.Base {
		return true
	}
	if len(s.Waiting) > 0 && s.Waiting[0].From <= offset {
		return false
	}
	i := sort.Search(len(s.Marks), func(i int) bool { return s.Marks[i].To > offset })
	return i < len(s.Marks) && s.Marks[i].From <= offset
}

// FinishedAbove counts the finished offsets above Base. Without Done, it leaves out those behind a waiting key.
func (s State) FinishedAbove() int64 {
	if s.Done > 0 {
		return s.Done
	}
	if len(s.Waiting) > 0 {
		s = s.below(s.Waiting[0].From)
	}
	return marked(s.Marks, s.Base)
}

// marked counts the offsets in marks from an offset on.
func marked(marks []Range, from int64) (n int64) {
	for _, m := range marks {
		n += max(m.To-max(m.From, from), 0)
	}
	return n
}

// end is the offset from which s says of no record that it is finished.
func (s State) end() int64 {
	if len(s.Marks) == 0 {
		return s.Base
	}
	return s.Marks[len(s.Marks)-1].To
}

// below returns s without what it says from end on. It is the only safe way to shorten a State: a waiting
// key must stay for as long as a mark reaches past its From.
func (s State) below(end int64) State {
	all := s
	s.Marks, s.Waiting = nil, nil
	if end < all.end() {
		// The earlier records of their keys may be repeated, so these must be too.
		s.Handovers = offsetsBelow(s.Handovers, end)
	}
	for _, m := range all.Marks {
		if m.From < end {
			s.Marks = append(s.Marks, Range{m.From, min(m.To, end)})
		}
	}
	for _, k := range all.Waiting {
		if k.From < s.end() {
			s.Waiting = append(s.Waiting, k)
		}
	}
	return s
}
