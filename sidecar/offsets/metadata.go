package offsets

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math"
)

// The format is described in docs/commit-metadata.md. It is stored data: change it only by adding
// a version, and keep reading these.
const (
	// Version 2 is version 1 with waiting keys, and is written only when there are some.
	version1, version2 = "pushka1:", "pushka2:"
	prefixLength       = len(version1)
	fingerprintBits    = 32

	// DefaultLimit is the most characters of metadata that a broker accepts by default.
	DefaultLimit = 4096
)

var (
	encoding   = base64.RawURLEncoding.Strict()
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Encode returns the metadata for a commit of s.Base, in at most limit characters. What does not fit
// is left out, highest offsets first, so that it is repeated and never skipped.
func (s State) Encode(limit int) string {
	w, times, room := s.head(limit)
	if room <= 0 {
		return ""
	}
	if s.handoversSection(limit).bits == 0 {
		s.Handovers = nil
	}
	s = s.below(s.reach(room))
	w.marks(s)
	w.section(retryTimesTag, times)
	w.section(doneTag, s.doneSection())
	w.section(handoversTag, s.handoversSection(limit))
	w.section(pointerTag, s.pointerSection(limit))
	w.section(entriesTag, s.entriesSection(limit))
	if len(s.Waiting) == 0 {
		return seal(version1, w.data)
	}
	return seal(version2, w.data)
}

// marks writes the marks, and the waiting keys if there are any.
func (w *bitWriter) marks(s State) {
	w.ranges(s.Marks, s.Base)
	if len(s.Waiting) > 0 {
		w.waitingKeys(s.Waiting, s.Base)
	}
}

func (w *bitWriter) ranges(marks []Range, next int64) {
	w.numbers(int64(len(marks)))
	for _, m := range marks {
		w.numbers(m.From-next, m.To-m.From-1)
		next = m.To + 1
	}
}

func (w *bitWriter) waitingKeys(keys []WaitingKey, from int64) {
	w.numbers(int64(len(keys)))
	for _, k := range keys {
		w.numbers(k.From - from)
		w.fixed(uint64(k.Fingerprint), fingerprintBits)
		from = k.From
	}
}

// head writes what comes before the marks, and the retry times that go with it. It returns how many bits
// limit leaves for the marks.
func (s State) head(limit int) (w, times bitWriter, room int) {
	paused := int64(0)
	if s.Paused {
		paused = 1
	}
	w.numbers(s.Base, int64(s.Topic), s.Request, paused, int64(s.Epoch)+1)
	room = bitsIn(limit) - sectionBits(doneTag, s.doneSection().bits) - sectionBits(handoversTag, s.handoversSection(limit).bits)
	room -= sectionBits(pointerTag, s.pointerSection(limit).bits) + sectionBits(entriesTag, s.entriesSection(limit).bits)

	failing := s.Failing
	if len(failing) > 0 {
		// Failures get a quarter of the room, or all that the marks leave.
		var marks bitWriter
		marks.marks(s)
		free := room - w.bits - 1
		failing = s.fittingFailures(max(free/4, free-marks.bits))
	}
	w.failures(failing, s.Base)
	times = retryTimesSection(failing)
	return w, times, room - w.bits - sectionBits(retryTimesTag, times.bits)
}

// bitsIn is how many bits limit characters hold, beside the prefix and the checksum.
func bitsIn(limit int) int { return (encoding.DecodedLen(max(0, limit-prefixLength)) - crc32.Size) * 8 }

// reach returns the offset below which the marks and waiting keys fit in room bits.
func (s State) reach(room int) int64 {
	room -= numberBits(int64(len(s.Marks)))
	if len(s.Waiting) > 0 {
		room -= numberBits(int64(len(s.Waiting)))
	}
	waiting, nextMark, nextKey := s.Waiting, s.Base, s.Base
	for _, m := range s.Marks {
		if room -= numberBits(m.From-nextMark) + numberBits(m.To-m.From-1); room < 0 {
			return m.From
		}
		nextMark = m.To + 1
		for ; len(waiting) > 0 && waiting[0].From < m.To; waiting = waiting[1:] {
			if room -= numberBits(waiting[0].From-nextKey) + fingerprintBits; room < 0 {
				return max(waiting[0].From, m.From)
			}
			nextKey = waiting[0].From
		}
	}
	return s.end()
}

func seal(version string, data []byte) string {
	return version + encoding.EncodeToString(binary.BigEndian.AppendUint32(data, checksum(version, data)))
}

// unseal returns false for metadata whose checksum is wrong.
func unseal(metadata string) (version string, data []byte, ok bool) {
	version = metadata[:min(prefixLength, len(metadata))]
	data, err := encoding.DecodeString(metadata[len(version):])
	if err != nil || len(data) < crc32.Size {
		return "", nil, false
	}
	data, sum := data[:len(data)-crc32.Size], data[len(data)-crc32.Size:]
	return version, data, checksum(version, data) == binary.BigEndian.Uint32(sum)
}

// checksum takes in version 2's prefix, because its marks, read as version 1, would cover waiting records.
func checksum(version string, data []byte) uint32 {
	var sum uint32
	if version != version1 {
		sum = crc32.Checksum([]byte(version), castagnoli)
	}
	return crc32.Update(sum, castagnoli, data)
}

// Decode reads the metadata of a commit of base. For metadata that is foreign, damaged or written
// for another base, it returns a State that knows only base, and false.
func Decode(base int64, metadata string) (State, bool) {
	bare := State{Base: base, Epoch: -1}
	version, data, ok := unseal(metadata)
	if !ok || version != version1 && version != version2 {
		return bare, false
	}

	r := bitReader{data: data}
	s := State{
		Base:    r.number(maxNumber),
		Topic:   uint32(r.number(math.MaxUint32)),
		Request: r.number(maxNumber),
		Paused:  r.number(1) == 1,
		Epoch:   int32(r.number(math.MaxInt32+1) - 1),
	}
	s.Failing = r.failures(s.Base)
	s.Marks = r.ranges(s.Base)
	if version == version2 {
		s.Waiting = r.waitingKeys(s.Base)
	}
	r.sections(&s)
	if r.failed || s.Base != base {
		return bare, false
	}
	return s, true
}

func (r *bitReader) ranges(next int64) (marks []Range) {
	for range r.number(int64(len(r.data)) * 8) {
		from := next + r.number(maxNumber-next)
		to := from + 1 + r.number(maxNumber-from)
		marks, next = append(marks, Range{from, to}), to+1
	}
	return marks
}

func (r *bitReader) waitingKeys(from int64) (keys []WaitingKey) {
	seen := map[uint32]bool{}
	for range r.number(int64(len(r.data))) {
		from += r.number(maxNumber - from)
		k := WaitingKey{uint32(r.fixed(fingerprintBits)), from}
		r.failed = r.failed || seen[k.Fingerprint]
		keys, seen[k.Fingerprint] = append(keys, k), true
	}
	return keys
}
