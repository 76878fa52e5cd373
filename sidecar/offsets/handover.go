package offsets

import (
	"math"
	"slices"
)

// Handover is the records that an earlier owner still had with its app when it gave the partition up. That
// owner tells what becomes of them in a Report.
type Handover struct {
	// Slot says where the report is kept. No two handovers of a State have the same.
	Slot int
	// Until is when the calls are over at the latest, in seconds since the Unix epoch.
	Until int64
	// Offsets are ascending, and of unfinished records.
	Offsets []int64
}

// keepOffsets returns the handovers with only the offsets that match, and without those that have none left.
func keepOffsets(handovers []Handover, match func(int64) bool) (kept []Handover) {
	for _, h := range handovers {
		h.Offsets = slices.DeleteFunc(slices.Clone(h.Offsets), func(offset int64) bool { return !match(offset) })
		if len(h.Offsets) > 0 {
			kept = append(kept, h)
		}
	}
	return kept
}

func offsetsBelow(handovers []Handover, end int64) []Handover {
	return keepOffsets(handovers, func(offset int64) bool { return offset < end })
}

// Handovers returns the records that are running elsewhere, as far as this owner knows.
func (t *Tracker) Handovers() []Handover {
	if len(t.inherited.Handovers) == 0 {
		return nil
	}
	// Compaction may have removed a record, which is then never finished.
	base, _ := t.Base()
	t.inherited.Handovers = keepOffsets(t.inherited.Handovers, func(offset int64) bool { return offset >= base })
	return slices.Clone(t.inherited.Handovers)
}

// RunsElsewhere reports whether a record belongs to a handover.
func (t *Tracker) RunsElsewhere(offset int64) bool {
	return len(t.inherited.Handovers) > 0 && t.inherited.RunsElsewhere(offset)
}

// RunsElsewhere reports whether a record belongs to a handover.
func (s State) RunsElsewhere(offset int64) bool {
	for _, h := range s.Handovers {
		if _, found := slices.BinarySearch(h.Offsets, offset); found {
			return true
		}
	}
	return false
}

// HandOver adds this owner's own running records, for the next owner.
func (t *Tracker) HandOver(h Handover) {
	t.inherited.Handovers = append(t.Handovers(), keepOffsets([]Handover{h}, func(offset int64) bool { return !t.Finished(offset) })...)
	t.version++
}

// Finished reports whether a record that was with the app is finished. One that was given up would pass for finished too.
func (t *Tracker) Finished(offset int64) bool { return offset < t.next && t.find(offset) == nil }

// TakeOver notes that these records no longer run elsewhere. They are ascending.
func (t *Tracker) TakeOver(offsets []int64) {
	t.inherited.Handovers = keepOffsets(t.inherited.Handovers, func(offset int64) bool {
		_, found := slices.BinarySearch(offsets, offset)
		return !found
	})
	t.version++
}

// handoversSection is empty if there are none, or if they would take more than half of limit characters.
func (s State) handoversSection(limit int) (w bitWriter) {
	if len(s.Handovers) == 0 {
		return w
	}
	if w.handovers(s.Handovers, s.Base); w.bits > bitsIn(limit)/2 {
		return bitWriter{}
	}
	return w
}

func (w *bitWriter) handovers(handovers []Handover, base int64) {
	w.numbers(int64(len(handovers)))
	for _, h := range handovers {
		w.numbers(int64(h.Slot), h.Until, int64(len(h.Offsets)))
		next := base
		for _, offset := range h.Offsets {
			w.numbers(offset - next)
			next = offset + 1
		}
	}
}

func (r *bitReader) handovers(base int64) (handovers []Handover) {
	for range r.number(int64(len(r.data))) {
		h, next := Handover{Slot: int(r.number(math.MaxInt16)), Until: r.number(latestTime)}, base
		for range r.number(int64(len(r.data)) * 8) {
			offset := next + r.number(maxNumber-next)
			h.Offsets, next = append(h.Offsets, offset), offset+1
		}
		r.failed = r.failed || len(h.Offsets) == 0
		if handovers = append(handovers, h); r.failed {
			return nil
		}
	}
	return handovers
}

// Report is what has become of a Handover's records. One that it leaves out has ended unfinished.
type Report struct {
	// Until is the handover's, and tells it from an earlier one in the same slot.
	Until int64
	// Running and Finished are ascending.
	Running, Finished []int64
}

// reportVersion begins stored data, which docs/commit-metadata.md describes. It is as long as the other versions.
const reportVersion = "pushkaR:"

// Encode returns the metadata that stores the report. It does not grow as the calls end.
func (p Report) Encode() string {
	var w bitWriter
	all := slices.Sorted(slices.Values(slices.Concat(p.Running, p.Finished)))
	w.numbers(p.Until, int64(len(all)))
	var next int64
	for _, offset := range all {
		_, finished := slices.BinarySearch(p.Finished, offset)
		w.numbers(offset - next)
		w.flag(finished)
		next = offset + 1
	}
	return seal(reportVersion, w.data)
}

// DecodeReport returns false for metadata that is foreign or damaged.
func DecodeReport(metadata string) (Report, bool) {
	version, data, ok := unseal(metadata)
	if !ok || version != reportVersion {
		return Report{}, false
	}
	r := bitReader{data: data}
	p := Report{Until: r.number(latestTime)}
	var next int64
	for range r.number(int64(len(data)) * 8) {
		offset := next + r.number(maxNumber-next)
		if next = offset + 1; r.flag() {
			p.Finished = append(p.Finished, offset)
		} else {
			p.Running = append(p.Running, offset)
		}
	}
	if r.failed {
		return Report{}, false
	}
	return p, true
}
