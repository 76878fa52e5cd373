package reader

import "time"

const (
	// smallestFetch is safe for records that compress a thousandfold.
	smallestFetch = 8 << 10
	// After this long without a backlog, nothing is known of the next one.
	sizeMemory = time.Minute
)

// fetchSize is how many bytes a fetch asks for. The client decompresses a whole response at once, whatever
// room there is. So fetches start small, and grow under a backlog as far as its compression allows.
type fetchSize struct {
	bytes, most int64
	// The size is reviewed each time that window bytes have been taken, and aims at a quarter of that.
	window, taken int64
	// sum and largest are of the window's responses, on the wire.
	sum, largest int64
	// busyAt is when a response last came near the smallest size.
	busyAt time.Time
}

func newFetchSize(budget int64) fetchSize {
	return fetchSize{bytes: smallestFetch, most: min(max(budget/64, 128<<10), 16<<20), window: max(budget/4, 16<<20)}
}

// perPartition leaves room in a fetch for several partitions.
func (s *fetchSize) perPartition() int64 { return max(s.bytes/4, smallestFetch) }

// review reports whether the size has changed. That takes a new client, so small changes are not made.
func (s *fetchSize) review(now time.Time, traffic func() (sum, largest int64)) bool {
	sum, largest := traffic()
	s.sum, s.largest = s.sum+sum, max(s.largest, largest)
	if largest >= smallestFetch/2 {
		s.busyAt = now
	}
	before := s.bytes
	switch {
	case s.bytes > smallestFetch && now.Sub(s.busyAt) > sizeMemory:
		s.bytes = smallestFetch
	case s.taken < s.window:
		return false
	default:
		fitting := int64(float64(s.sum) / float64(s.taken) * float64(s.window/4))
		fitting = min(max(fitting, smallestFetch), s.most)
		if full := s.largest >= s.perPartition()/2; full && fitting >= 2*s.bytes || fitting <= s.bytes/4 {
			s.bytes = fitting
		}
	}
	s.taken, s.sum, s.largest = 0, 0, 0
	return s.bytes != before
}
