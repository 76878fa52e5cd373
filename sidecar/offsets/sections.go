package offsets

// Sections follow the lists of version 1 or 2, each as a tag, a length in bits and the content. A reader
// passes over those that it does not know, so members of different releases can share a group.
const (
	retryTimesTag = 1
	doneTag       = 2
	handoversTag  = 3
	pointerTag    = 5
	entriesTag    = 6
)

// sectionBits is what a section with this much content takes.
func sectionBits(tag int64, content int) int {
	if content == 0 {
		return 0
	}
	return numberBits(tag) + numberBits(int64(content)) + content
}

// section writes nothing for empty content.
func (w *bitWriter) section(tag int64, content bitWriter) {
	if content.bits == 0 {
		return
	}
	w.numbers(tag, int64(content.bits))
	for r := (bitReader{data: content.data}); r.at < content.bits; {
		w.fixed(r.bit(), 1)
	}
}

func (s State) doneSection() (w bitWriter) {
	if s.Done > 0 {
		w.numbers(s.Done)
	}
	return w
}

// sections reads what is left into s.
func (r *bitReader) sections(s *State) {
	for !r.failed && !r.atPadding() {
		tag, length := r.number(maxNumber), r.number(int64(len(r.data))*8)
		end := r.at + int(length)
		switch tag {
		case retryTimesTag:
			r.retryTimes(s.Failing)
		case handoversTag:
			s.Handovers = r.handovers(s.Base)
		case doneTag:
			s.Done = r.number(maxNumber)
		case pointerTag:
			s.Outside = r.pointer()
		case entriesTag:
			s.EntriesOutdated, s.Entries = r.flag(), r.entries()
		}
		r.failed = r.failed || r.at > end || end > len(r.data)*8
		r.at = end
	}
}

// atPadding reports whether all that is left is the zeros that fill the last byte.
func (r *bitReader) atPadding() bool {
	left := len(r.data)*8 - r.at
	return left == 0 || left < 8 && r.data[len(r.data)-1]&(1<<left-1) == 0
}
