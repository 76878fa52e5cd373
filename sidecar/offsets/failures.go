package offsets

import "math"

// fittingFailures returns the start of s.Failing that fits in room bits, with its retry times.
func (s State) fittingFailures(room int) []Failure {
	room -= numberBits(int64(len(s.Failing)))
	var counts, times bitWriter
	var last retryTimes
	next, timed := s.Base, false
	for i, f := range s.Failing {
		next = counts.failure(f, next)
		last.write(&times, f)
		need := counts.bits
		if timed = timed || f.timed(); timed {
			need += sectionBits(retryTimesTag, times.bits)
		}
		if need > room {
			return s.Failing[:i]
		}
	}
	return s.Failing
}

func (f Failure) timed() bool { return f.FirstAt != 0 || f.NextAt != 0 }

func (w *bitWriter) failures(failing []Failure, next int64) {
	w.numbers(int64(len(failing)))
	for _, f := range failing {
		next = w.failure(f, next)
	}
}

// failure writes f's counts, with its offset counted from next, and returns the offset after it.
func (w *bitWriter) failure(f Failure, next int64) int64 {
	w.numbers(f.Offset-next, int64(f.Attempts), int64(f.Crashes))
	return f.Offset + 1
}

func (r *bitReader) failures(next int64) (failing []Failure) {
	for range r.number(int64(len(r.data)) * 8) {
		f := Failure{Offset: next + r.number(maxNumber-next)}
		f.Attempts, f.Crashes = int(r.number(math.MaxInt32)), int(r.number(math.MaxInt32))
		failing, next = append(failing, f), f.Offset+1
	}
	return failing
}

// retryTimes has the latest of each time that was written or read. Records that fail together have
// nearly the same times, so each is stored as its difference from that.
type retryTimes struct{ first, next int64 }

// latestTime keeps damaged times from overflowing. It lies in the year 36,812.
const latestTime = 1 << 40

// retryTimesSection is empty if no record has a time.
func retryTimesSection(failing []Failure) (w bitWriter) {
	var last retryTimes
	timed := false
	for _, f := range failing {
		last.write(&w, f)
		timed = timed || f.timed()
	}
	if !timed {
		return bitWriter{}
	}
	return w
}

func (last *retryTimes) write(w *bitWriter, f Failure) {
	w.time(f.FirstAt, &last.first)
	if w.time(f.NextAt, &last.next); f.NextAt != 0 {
		w.flag(f.RetryAfter)
	}
}

func (r *bitReader) retryTimes(failing []Failure) {
	var last retryTimes
	for i := range failing {
		f := &failing[i]
		f.FirstAt, f.NextAt = r.time(&last.first), r.time(&last.next)
		f.RetryAfter = f.NextAt != 0 && r.flag()
	}
}

// time writes 0 for no time, and otherwise 1, 2, 3, 4 and so on for the differences 0, -1, 1, -2.
func (w *bitWriter) time(at int64, last *int64) {
	if at == 0 {
		w.numbers(0)
		return
	}
	difference := at - *last
	w.numbers(1 + (difference<<1 ^ difference>>63))
	*last = at
}

func (r *bitReader) time(last *int64) int64 {
	code := r.number(4*latestTime) - 1
	if code < 0 {
		return 0
	}
	*last += code>>1 ^ -(code & 1)
	r.failed = r.failed || *last <= 0 || *last > latestTime
	return *last
}
