package destination

import (
	"math"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
)

// Health is what the app's answers say of it.
type Health string

// In every state but Healthy, the app gets only probes.
const (
	Healthy Health = "healthy"
	// Failing: first tries fail, whatever their key.
	Failing Health = "failing"
	// Overloaded: the app answers busy, whatever the key.
	Overloaded Health = "busy"
	// Down: there is no connection.
	Down Health = "down"
)

const (
	// The app is failing once several records have failed their first try and it has acked nothing for this long.
	several     = 5
	failingTime = 2 * time.Second

	// Each ack allows this many first tries to fail, and this many calls of retries to be made, at full speed.
	firstTryCredit = 256
	retryCredit    = 4
	// Both grow by this much for each retry that lately failed right after an ack, so that a run of bad records needs
	// few acks. Such failures are forgotten with this half-life.
	creditPerBadRecord = 4
	badRecordHalfLife  = 10 * time.Second
)

// health follows the app's answers since its last ack.
type health struct {
	// ackedID is the highest delivery acked, and ackedAt the time of the last ack.
	ackedID uint64
	ackedAt time.Duration
	// down says that the delivery downID found no connection, and no later one has been answered.
	down   bool
	downID uint64

	// failed counts the records that failed their first try, from failedAt on. last is the latest such verdict.
	failed   int
	failedAt time.Duration
	last     verdict.Verdict

	// firstTries and retries are what is left of each credit.
	firstTries, retries int
	badRecords          float64
}

func (h *health) acked(id uint64, now time.Duration) {
	if h.badRecords > 0 {
		if h.badRecords *= math.Exp2(-float64(now-h.ackedAt) / float64(badRecordHalfLife)); h.badRecords < 0.5 {
			h.badRecords = 0
		}
	}
	more := int(creditPerBadRecord * h.badRecords)
	h.firstTries, h.retries = firstTryCredit+more, retryCredit+more
	h.ackedID, h.ackedAt, h.failed = max(h.ackedID, id), now, 0
	h.answered(id)
}

func (h *health) answered(id uint64) { h.down = h.down && id < h.downID }

// firstTryFailed takes one failure of n records.
func (h *health) firstTryFailed(n int, v verdict.Verdict, now time.Duration) {
	if h.failed == 0 {
		h.failedAt = now
	}
	h.failed += n
	h.firstTries--
	h.last = v
}

// unreachable reports whether the app was thought to be there until now.
func (h *health) unreachable(id uint64, v verdict.Verdict) bool {
	if id < h.ackedID {
		return false
	}
	wasUp := !h.down
	h.down, h.downID, h.last, h.firstTries, h.retries = true, max(h.downID, id), v, 0, 0
	return wasUp
}

func (h *health) state(now time.Duration) Health {
	switch {
	case h.down:
		return Down
	case h.failed < several || now-h.failedAt < failingTime:
		return Healthy
	case h.last.Kind == verdict.Busy:
		return Overloaded
	}
	return Failing
}

// takesFirstTries reports whether they may go at full speed.
func (h *health) takesFirstTries(now time.Duration) bool {
	return h.firstTries > 0 && h.state(now) == Healthy
}

const (
	// A queue's probes are this far apart, which makes ten a second for the two queues.
	probeEvery = 200 * time.Millisecond
	// While a probe is unanswered, the wait for the next doubles between these.
	firstProbeWait   = time.Second
	longestProbeWait = 4 * time.Second
)

// pace times the probes of one queue. The zero value allows one now.
type pace struct {
	nextAt, wait time.Duration
	// lastID is the delivery of the latest probe.
	lastID uint64
}

// sent takes a probe. slotTime is the wait with which probes that hang leave a slot free.
func (p *pace) sent(c *Call, slotTime time.Duration) {
	p.wait = min(max(2*p.wait, firstProbeWait), longestProbeWait)
	p.nextAt, p.lastID = c.sentAt+max(p.wait, slotTime), c.lastID
}

// ended takes the end of any call. An ack has reset the pace by then.
func (p *pace) ended(c *Call) {
	if c.lastID == p.lastID {
		p.nextAt, p.wait = c.sentAt+probeEvery, 0
	}
}
