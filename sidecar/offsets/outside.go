package offsets

import (
	"cmp"
	"math"
	"slices"
)

// Pointer names the records of the state topic that hold what a commit had no room for. They are the start of
// a Series, and describe the partition as it was at the commit or earlier. The zero value names none.
type Pointer struct {
	Series uint64
	// First is the offset of the first record, and Records says how many belong.
	First   int64
	Records int
	// Checksum is the CRC-32C of their values.
	Checksum uint32
	// Entries says what the entries there are to the commit, and OnlyEntries that nothing else there applies.
	Entries     EntriesUse
	OnlyEntries bool
}

// EntriesUse says whether a commit's entries are those that its pointer names.
type EntriesUse int

// These are stored data.
const (
	// InlineEntries leaves the commit's own.
	InlineEntries EntriesUse = iota
	// EarlierEntries are a list from before the commit, and CurrentEntries the one that it had no room for.
	EarlierEntries
	CurrentEntries
)

// Moved returns the pointer for another position in the partition, where only the entries keep their meaning.
func (p Pointer) Moved() Pointer {
	if p.Entries == InlineEntries {
		return Pointer{}
	}
	p.OnlyEntries = true
	return p
}

// Set reports whether p names any records.
func (p Pointer) Set() bool { return p.Records > 0 }

const (
	seriesBits, checksumBits = 64, 32
	// leastForPointer is the characters below which a pointer could leave no room for the start of the metadata.
	leastForPointer = 128
)

func (s State) pointerSection(limit int) (w bitWriter) {
	if p := s.Outside; p.Set() && limit >= leastForPointer {
		w.fixed(p.Series, seriesBits)
		w.numbers(p.First, int64(p.Records))
		w.fixed(uint64(p.Checksum), checksumBits)
		w.numbers(int64(p.Entries))
		w.flag(p.OnlyEntries)
	}
	return w
}

func (r *bitReader) pointer() Pointer {
	p := Pointer{Series: r.fixed(seriesBits), First: r.number(maxNumber), Records: int(r.number(math.MaxInt32))}
	p.Checksum, p.Entries, p.OnlyEntries = uint32(r.fixed(checksumBits)), EntriesUse(r.number(int64(CurrentEntries))), r.flag()
	r.failed = r.failed || !p.Set()
	return p
}

// Holds reports whether a commit of s, with limit characters of metadata and no pointer, loses nothing of exact.
// Both must be of one Tracker at one time.
func (s State) Holds(exact State, limit int) bool {
	s.Outside = Pointer{}
	stored, _ := Decode(s.Base, s.Encode(limit))
	return stored.end() >= exact.end() && len(stored.Failing) == len(exact.Failing) && len(stored.Entries) == len(exact.Entries) &&
		stored.handedOver() == exact.handedOver()
}

func (s State) handedOver() (records int) {
	for _, h := range s.Handovers {
		records += len(h.Offsets)
	}
	return records
}

// StateBeside is State for a commit that has a pointer. It names no further keys while inherited marks lie
// ahead: Complete would take their records out of those marks, and so repeat some and skip later ones.
func (t *Tracker) StateBeside(limit int) State {
	if len(t.inherited.Marks) == 0 {
		return t.State(limit)
	}
	s := t.describe(t.stillAwaited(), t.inherited.Marks, maxMarks)
	s.Done = t.Done()
	return s
}

// Forgot reports whether the tracker has dropped inherited marks or counts, because a later leader wrote their
// offsets. A state from before that must not complete a later one.
func (t *Tracker) Forgot() bool { return t.forgot }

// Complete returns a commit's state together with what its pointer names, given the values of those records in order.
// If they are missing or damaged, it returns s without the pointer, and the reason.
//
// The pointer must not be passed on then. A later owner who could read the records would skip what follows
// the records that this one repeats.
func (s State) Complete(records [][]byte) (State, error) {
	earlier, err := s.Outside.read(records)
	if err != nil {
		s.Outside = Pointer{}
		return s, err
	}
	whole := s
	if use := s.Outside.Entries; use != InlineEntries {
		whole.Entries, whole.EntriesOutdated = earlier.Entries, use != CurrentEntries
	}
	if s.Outside.OnlyEntries {
		return whole, nil
	}
	whole.Marks, whole.Waiting = s.marksWith(earlier)
	whole.Failing, whole.Handovers = s.failuresWith(earlier), s.handoversWith(earlier)
	return whole, nil
}

// marksWith takes the marks of s as far as they reach, and those of an earlier state from there on. What was
// finished then is finished now, so of each key's records the result still covers only the first ones.
func (s State) marksWith(earlier State) ([]Range, []WaitingKey) {
	end := s.end()
	if earlier.end() <= end {
		return s.Marks, s.Waiting
	}
	marks := slices.Clone(s.Marks)
	for _, m := range earlier.Marks {
		switch {
		case m.To <= end:
		case m.From <= end && len(marks) > 0:
			marks[len(marks)-1].To = m.To
		default:
			marks = append(marks, Range{max(m.From, end), m.To})
		}
	}
	waiting, named := slices.Clone(s.Waiting), byFingerprint(s.Waiting)
	for _, k := range earlier.Waiting {
		if _, known := named[k.Fingerprint]; !known {
			waiting = append(waiting, WaitingKey{k.Fingerprint, max(k.From, end)})
		}
	}
	slices.SortFunc(waiting, compareKeys)
	return marks, waiting
}

// failuresWith continues the failures of s with those of an earlier state.
func (s State) failuresWith(earlier State) []Failure {
	next := s.Base
	if len(s.Failing) > 0 {
		next = s.Failing[len(s.Failing)-1].Offset + 1
	}
	i, _ := slices.BinarySearchFunc(earlier.Failing, next, func(f Failure, offset int64) int { return cmp.Compare(f.Offset, offset) })
	return slices.Concat(s.Failing, earlier.Failing[i:])
}

// handoversWith adds the running records of an earlier state. One that has ended since is settled again by its report.
func (s State) handoversWith(earlier State) []Handover {
	all := slices.Clone(s.Handovers)
	for _, h := range keepOffsets(earlier.Handovers, func(offset int64) bool { return offset >= s.Base && !s.RunsElsewhere(offset) }) {
		switch i := slices.IndexFunc(all, func(other Handover) bool { return other.Slot == h.Slot }); {
		case i < 0:
			all = append(all, h)
		case all[i].Until == h.Until:
			all[i].Offsets = slices.Sorted(slices.Values(slices.Concat(all[i].Offsets, h.Offsets)))
		}
	}
	return all
}

func compareKeys(a, b WaitingKey) int {
	return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.Fingerprint, b.Fingerprint))
}
