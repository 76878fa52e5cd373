package offsets

import (
	"bytes"
	"cmp"
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"time"
)

// The format is described in docs/commit-metadata.md. It is stored data: change it only by adding
// a version, and keep reading this one.
const seriesVersion = "pushkaS1"

const (
	// recordLimit keeps a record well below what brokers accept by default.
	recordLimit = 256 << 10
	// A series ends once its changes outweigh its first state and leastChanges bytes, or after longestSeries.
	// That bounds what a new owner has to read, and to pass over.
	leastChanges  = 64 << 10
	longestSeries = 2 * time.Minute
)

// Series is a partition's states as one owner has written them to the state topic: the first in full, and each
// later one as its difference from the one before. A record is never rewritten, so nothing that an owner writes
// late can change what a commit points at. The zero value is a series that has not begun.
type Series struct {
	// Pointer names all the records so far.
	Pointer Pointer

	last    State
	beganAt time.Time
	// firstSize and size are the bytes of the first state, and of all.
	firstSize, size int
}

// Append returns the series with s as its last state, and the values of the records that this adds. If the series
// has run its course, a new one begins under newID, and the caller must set its Pointer.First.
func (c Series) Append(now time.Time, s State, newID uint64) (Series, [][]byte) {
	var data []byte
	if !c.Pointer.Set() || c.size-c.firstSize > max(c.firstSize, leastChanges) || now.Sub(c.beganAt) > longestSeries {
		c, data = Series{Pointer: Pointer{Series: newID}, beganAt: now}, []byte(seriesVersion)
	}
	s.Waiting = slices.SortedFunc(slices.Values(s.Waiting), compareKeys)
	data = append(data, encodeChange(c.last, s)...)
	records := slices.Collect(slices.Chunk(data, recordLimit))
	c.last, c.size, c.firstSize = s, c.size+len(data), cmp.Or(c.firstSize, len(data))
	c.Pointer.Records += len(records)
	c.Pointer.Checksum = crc32.Update(c.Pointer.Checksum, castagnoli, data)
	return c, records
}

var (
	errMissing = errors.New("some of its records are missing")
	errDamaged = errors.New("its records are damaged")
	errVersion = errors.New("its records are of an unknown version")
)

// read returns the last state in the records that p names.
func (p Pointer) read(records [][]byte) (State, error) {
	if len(records) != p.Records {
		return State{}, errMissing
	}
	data := slices.Concat(records...)
	if crc32.Checksum(data, castagnoli) != p.Checksum {
		return State{}, errDamaged
	}
	data, known := bytes.CutPrefix(data, []byte(seriesVersion))
	if !known {
		return State{}, errVersion
	}
	var s State
	r := bitReader{data: data}
	for !r.failed && r.at < len(data)*8 {
		s = r.change(s)
	}
	if r.failed || !s.ordered() {
		return State{}, errDamaged
	}
	return s, nil
}

// encodeChange writes how to get from one state's lists to the next's, and then the items that are new.
func encodeChange(from, to State) []byte {
	var w bitWriter
	w.numbers(to.Base, int64(to.Epoch)+1)
	added := State{
		Base:    to.Base,
		Marks:   writeEdits(&w, from.Marks, to.Marks, func(a, b Range) int { return cmp.Compare(a.From, b.From) }),
		Waiting: writeEdits(&w, from.Waiting, to.Waiting, compareKeys),
		Failing: writeEdits(&w, from.Failing, to.Failing, func(a, b Failure) int { return cmp.Compare(a.Offset, b.Offset) }),
		Entries: writeEdits(&w, from.Entries, to.Entries, func(a, b Entry) int { return cmp.Compare(a.Key, b.Key) }),
	}
	w.ranges(added.Marks, added.Base)
	w.waitingKeys(added.Waiting, added.Base)
	w.failures(added.Failing, added.Base)
	var times retryTimes
	for _, f := range added.Failing {
		times.write(&w, f)
	}
	w.entries(added.Entries)
	w.handovers(to.Handovers, to.Base)
	return w.data
}

// change reads what encodeChange wrote, up to the next whole byte.
func (r *bitReader) change(from State) State {
	s := State{Base: r.number(maxNumber), Epoch: int32(r.number(math.MaxInt32+1) - 1)}
	marks, waiting, failing, entries := r.edits(), r.edits(), r.edits(), r.edits()
	s.Marks = applyEdits(r, from.Marks, marks, r.ranges(s.Base))
	s.Waiting = applyEdits(r, from.Waiting, waiting, r.waitingKeys(s.Base))
	failures := r.failures(s.Base)
	r.retryTimes(failures)
	s.Failing = applyEdits(r, from.Failing, failing, failures)
	s.Entries = applyEdits(r, from.Entries, entries, r.entries())
	s.Handovers = r.handovers(s.Base)
	r.at = (r.at + 7) / 8 * 8
	return s
}

// ordered reports whether the lists of s are as State describes them.
func (s State) ordered() bool {
	return ascending(s.Marks, func(a, b Range) bool { return a.To < b.From }) &&
		ascending(s.Failing, func(a, b Failure) bool { return a.Offset < b.Offset }) &&
		ascending(s.Entries, func(a, b Entry) bool { return a.Key < b.Key }) &&
		len(byFingerprint(s.Waiting)) == len(s.Waiting)
}

func ascending[T any](list []T, before func(a, b T) bool) bool {
	for i := 1; i < len(list); i++ {
		if !before(list[i-1], list[i]) {
			return false
		}
	}
	return true
}
