package offsets

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math"
	"strings"
)

// The format is described in docs/commit-metadata.md. It is stored data: change it only by adding
// a version, and keep reading this one.
const (
	prefix = "pushka1:"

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
	var w bitWriter
	paused := int64(0)
	if s.Paused {
		paused = 1
	}
	w.numbers(s.Base, int64(s.Topic), s.Request, paused, int64(s.Epoch)+1)

	room := (encoding.DecodedLen(max(0, limit-len(prefix))) - crc32.Size) * 8
	// Each of the two lists takes one bit when it is empty.
	if w.bits+2 > room {
		return ""
	}

	next := s.Base
	failing := make([]int64, 0, 3*len(s.Failing))
	for _, f := range s.Failing {
		failing = append(failing, f.Offset-next, int64(f.Attempts), int64(f.Crashes))
		next = f.Offset + 1
	}
	w.list(failing, 3, (room-w.bits-1)/4)

	next = s.Base
	marks := make([]int64, 0, 2*len(s.Marks))
	for _, m := range s.Marks {
		marks = append(marks, m.From-next, m.To-m.From-1)
		next = m.To + 1
	}
	w.list(marks, 2, room-w.bits)

	return prefix + encoding.EncodeToString(binary.BigEndian.AppendUint32(w.data, crc32.Checksum(w.data, castagnoli)))
}

// list writes a count and that many entries of width numbers each: as many as fit in room bits.
func (w *bitWriter) list(numbers []int64, width, room int) {
	count := 0
	for ; count*width < len(numbers); count++ {
		for _, n := range numbers[count*width:][:width] {
			room -= numberBits(n)
		}
		if room < numberBits(int64(count+1)) {
			break
		}
	}
	w.numbers(int64(count))
	w.numbers(numbers[:count*width]...)
}

// Decode reads the metadata of a commit of base. For metadata that is foreign, damaged or written
// for another base, it returns a State that knows only base, and false.
func Decode(base int64, metadata string) (State, bool) {
	bare := State{Base: base, Epoch: -1}
	text, ours := strings.CutPrefix(metadata, prefix)
	data, err := encoding.DecodeString(text)
	if !ours || err != nil || len(data) < crc32.Size {
		return bare, false
	}
	data, sum := data[:len(data)-crc32.Size], data[len(data)-crc32.Size:]
	if crc32.Checksum(data, castagnoli) != binary.BigEndian.Uint32(sum) {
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
	next := s.Base
	for range r.number(int64(len(data)) * 8) {
		offset := next + r.number(maxNumber-next)
		s.Failing = append(s.Failing, Failure{offset, int(r.number(math.MaxInt32)), int(r.number(math.MaxInt32))})
		next = offset + 1
	}
	next = s.Base
	for range r.number(int64(len(data)) * 8) {
		from := next + r.number(maxNumber-next)
		to := from + 1 + r.number(maxNumber-from)
		s.Marks = append(s.Marks, Range{from, to})
		next = to + 1
	}
	if r.failed || s.Base != base {
		return bare, false
	}
	return s, true
}
