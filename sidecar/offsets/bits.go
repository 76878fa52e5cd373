package offsets

import "math/bits"

// Numbers are written as the Elias gamma code of n+1: as many zero bits as follow the leading one,
// then the number itself. Runs of finished and unfinished offsets are mostly very short or very
// long, and this code is cheap for both.

// maxNumber keeps sums of two numbers from overflowing.
const maxNumber = 1<<62 - 2

func numberBits(n int64) int { return 2*bits.Len64(uint64(n)+1) - 1 }

type bitWriter struct {
	data []byte
	bits int
}

func (w *bitWriter) numbers(numbers ...int64) {
	for _, n := range numbers {
		w.fixed(uint64(n)+1, numberBits(n))
	}
}

// fixed writes code in width bits, which must be enough.
func (w *bitWriter) fixed(code uint64, width int) {
	w.bits += width
	for len(w.data)*8 < w.bits {
		w.data = append(w.data, 0)
	}
	for at := w.bits - 1; code != 0; code, at = code>>1, at-1 {
		w.data[at/8] |= byte(code&1) << (7 - at%8)
	}
}

func (w *bitWriter) flag(set bool) {
	var bit uint64
	if set {
		bit = 1
	}
	w.fixed(bit, 1)
}

// bitReader returns zeros once it has failed.
type bitReader struct {
	data   []byte
	at     int
	failed bool
}

func (r *bitReader) bit() uint64 {
	if r.at >= len(r.data)*8 {
		r.failed = true
		return 1
	}
	bit := r.data[r.at/8] >> (7 - r.at%8) & 1
	r.at++
	return uint64(bit)
}

func (r *bitReader) flag() bool { return r.bit() == 1 }

func (r *bitReader) fixed(width int) (code uint64) {
	for range width {
		code = code<<1 | r.bit()
	}
	return code
}

// number reads one number, and fails if it is above most.
func (r *bitReader) number(most int64) int64 {
	zeros := 0
	for r.bit() == 0 {
		zeros++
	}
	code := 1<<zeros | r.fixed(zeros)
	if r.failed || zeros > 62 || most < 0 || code-1 > uint64(most) {
		r.failed = true
		return 0
	}
	return int64(code - 1)
}
