package dlq

import (
	"math"
	"slices"
)

const (
	// kafkaDefaultLimit is assumed of a source topic whose settings we may not read.
	kafkaDefaultLimit = 1<<20 + 12
	// headroom is ample for the headers that a dead letter adds.
	headroom = 16 << 10
	// A topic's limit applies to compressed batches, and a source's producer may have compressed far
	// better than ours does. So a new topic gets as much room as the cluster allows: largestLimit is under
	// the brokers' default limit on a request, and the others are the caps of hosted services.
	largestLimit, highCap, lowCap = 64 << 20, 20 << 20, 8 << 20
)

// sourceLimit is the largest max.message.bytes among a dead-letter topic's sources.
type sourceLimit int

func (s sourceLimit) withHeadroom() int { return min(int(s)+headroom, math.MaxInt32) }

// candidates are the values of max.message.bytes to try for a new topic, the best first. The last is one that
// the cluster is known to accept.
func (s sourceLimit) candidates() []int {
	enough := s.withHeadroom()
	return slices.Compact([]int{max(enough, largestLimit), max(enough, highCap), max(enough, lowCap), enough, int(s)})
}

// advice is the value for a command that the operator is to run. Nothing tells us a cluster's cap, so it is the
// least that will do; and a source that may be at the cap gets no headroom.
func (s sourceLimit) advice() int {
	if s.withHeadroom() > lowCap {
		return int(s)
	}
	return s.withHeadroom()
}
