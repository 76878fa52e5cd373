// Package offsets knows which offsets of a partition are finished, and owns the format in which a
// commit's metadata hands that knowledge to the partition's next owner.
package offsets

import "sort"

// State is what one commit says about a partition.
type State struct {
	// Base is the committed offset. Everything below it is finished.
	Base int64
	// Marks are the finished offsets from Base on: ascending, and never touching each other.
	Marks []Range
	// Epoch is the latest leader epoch among the marked records; -1 if the broker gave none.
	Epoch int32
	// Failing has the counts of unfinished records that have failed, ascending by offset.
	Failing []Failure

	// Topic is a fingerprint of the topic's id, which tells a recreated topic from the old one;
	// zero if unknown.
	Topic uint32
	// Request is the id of the last operator request applied, and Paused is what that asked for.
	Request int64
	Paused  bool
}

// Range is the offsets from From up to, but not including, To.
type Range struct{ From, To int64 }

// Failure is what has been counted against a record.
type Failure struct {
	Offset            int64
	Attempts, Crashes int
}

// Finished reports whether the commit covers offset.
func (s State) Finished(offset int64) bool {
	if offset < s.Base {
		return true
	}
	i := sort.Search(len(s.Marks), func(i int) bool { return s.Marks[i].To > offset })
	return i < len(s.Marks) && s.Marks[i].From <= offset
}
