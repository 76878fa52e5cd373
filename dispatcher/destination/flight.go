package destination

import "time"

// Call is one request to the app, from App.Next until App.End. The caller's own call holds it.
type Call struct {
	firstID, lastID uint64
	sentAt          time.Duration
	// open counts the unanswered records, and load all that the app had once the call was sent.
	open, load int
	// maxLoad, unless zero, is the most records that the app may have while it has this call.
	maxLoad int
	kind    kind
	// overdue says that it is far older than usual and a later call was acked, so it is not waiting in a queue.
	overdue bool
	// older and newer link the calls that are not overdue.
	older, newer *Call
}

// kind is which records a call holds.
type kind uint8

const (
	// First tries: the oldest, the newest, or any one as a probe.
	oldest kind = iota
	newest
	anyFirst
	// Retries: those that follow an ack, or one as a probe.
	afterAck
	anyRetry
)

func (k kind) retry() bool { return k >= afterAck }

// FirstID is the id of the call's first delivery. The others follow on.
func (c *Call) FirstID() uint64 { return c.firstID }

// LastID is the id of the call's last delivery.
func (c *Call) LastID() uint64 { return c.lastID }

// Open counts the call's unanswered records.
func (c *Call) Open() int { return c.open }

// SentAt is when the call was made.
func (c *Call) SentAt() time.Duration { return c.sentAt }

// AfterAck reports whether it holds retries that were sent soon after the ack that they waited for.
func (c *Call) AfterAck() bool { return c.kind == afterAck }

// use is what some calls take.
type use struct{ calls, records int }

// flight counts the calls that the app has.
type flight struct {
	// perRecord says that a slot is a record, as on a stream, and not a call.
	perRecord bool
	// all and allRetries count against concurrency.max. current and currentRetries leave out the overdue calls,
	// and count against the window.
	all, allRetries, current, currentRetries use
	oldest, newest                           *Call
	// maxLoad is the lowest of the limited current calls that have one.
	maxLoad, limited int
	lastID           uint64
}

func (f *flight) slots(u use) int {
	if f.perRecord {
		return u.records
	}
	return u.calls
}

// isolating reports whether the app has a record that must be alone. Not even a probe may join it, however long it
// takes: a crash would then be put down to neither.
func (f *flight) isolating() bool { return f.limited > 0 && f.maxLoad == 1 }

func (u *use) add(calls, records int) { u.calls, u.records = u.calls+calls, u.records+records }

func (f *flight) count(c *Call, calls, records int) {
	if f.all.add(calls, records); c.kind.retry() {
		f.allRetries.add(calls, records)
	}
	if !c.overdue {
		f.countCurrent(c, calls, records)
	}
}

func (f *flight) countCurrent(c *Call, calls, records int) {
	if f.current.add(calls, records); c.kind.retry() {
		f.currentRetries.add(calls, records)
	}
}

// start numbers a call's n deliveries and counts it.
func (f *flight) start(c *Call, n int, now time.Duration) {
	c.firstID, c.sentAt, c.open = f.lastID+1, now, n
	f.lastID += uint64(n) //nolint:gosec // A length.
	f.count(c, 1, n)
	c.lastID, c.load = f.lastID, f.current.records
	if c.older = f.newest; c.older == nil {
		f.oldest = c
	} else {
		c.older.newer = c
	}
	f.newest = c
	if c.maxLoad > 0 {
		if f.limited++; f.limited == 1 || c.maxLoad < f.maxLoad {
			f.maxLoad = c.maxLoad
		}
	}
}

func (f *flight) answer(c *Call) {
	c.open--
	f.count(c, 0, -1)
}

func (f *flight) end(c *Call) {
	if f.count(c, -1, -c.open); !c.overdue {
		f.unlink(c)
	}
}

// expire marks the calls as overdue that were sent by a time and before a delivery that was acked.
func (f *flight) expire(sentBy time.Duration, ackedID uint64) {
	for c := f.oldest; c != nil && c.sentAt <= sentBy && c.firstID < ackedID; c = f.oldest {
		f.countCurrent(c, -1, -c.open)
		f.unlink(c)
		c.overdue = true
	}
}

func (f *flight) unlink(c *Call) {
	if c.older == nil {
		f.oldest = c.newer
	} else {
		c.older.newer = c.newer
	}
	if c.newer == nil {
		f.newest = c.older
	} else {
		c.newer.older = c.older
	}
	c.older, c.newer = nil, nil
	if c.maxLoad > 0 {
		f.limited--
	}
}
