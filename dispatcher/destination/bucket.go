package destination

import (
	"math"
	"time"
)

// bucket meters records for rate_limit. It saves up a twentieth of a second's worth, enough to ride out
// a late timer.
type bucket struct {
	// perSecond is zero for no limit.
	perSecond, tokens float64
	filledAt          time.Duration
	// heldUntil is the end of the latest wait.
	heldUntil time.Duration
}

func newBucket(perSecond float64) bucket { return bucket{perSecond: perSecond, tokens: 1} }

// readyAt returns when a record may go.
func (b *bucket) readyAt(now time.Duration) time.Duration {
	if b.perSecond == 0 {
		return now
	}
	b.tokens = min(b.tokens+(now-b.filledAt).Seconds()*b.perSecond, 1+b.perSecond/20)
	b.filledAt = now
	if b.tokens >= 1 {
		return now
	}
	b.heldUntil = now + 1 + time.Duration(min((1-b.tokens)/b.perSecond, math.MaxInt32)*float64(time.Second))
	return b.heldUntil
}

// available is how many records may go, as of the last readyAt.
func (b *bucket) available() int {
	if b.perSecond == 0 {
		return math.MaxInt
	}
	return int(min(b.tokens, math.MaxInt32))
}

func (b *bucket) take(n int) { b.tokens -= float64(n) }
