package promise

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Outcome is how a delivery ended, and who was really at fault: the test's app knows what the sidecar has to infer.
// A record that the app would fail anyway is at fault during an outage too.
type Outcome uint8

const (
	// Acked means that the app processed the record.
	Acked Outcome = iota
	// Failed means that the record caused an error, a timeout or a broken connection, and was named or alone in its call.
	Failed
	// Rejected is Failed by a status code that rejects, such as 400.
	Rejected
	// Permanent means that the app said that the record can never succeed.
	Permanent
	// Refused says nothing of the record: the app was busy or unreachable, or a call of several failed as a whole.
	Refused
	// Outage looks like Failed to the sidecar, but the app is at fault.
	Outage
	// OutageRejected looks like Rejected to the sidecar, but the app is at fault.
	OutageRejected
)

// MaxTrickle is how many dead letters an app that rejects everything by status code may cause in three minutes.
const MaxTrickle = 5

const trickleWindow = 3 * time.Minute

// checkNoFlood requires a reason for each dead letter.
//
// A failure counts if it is the record's first, if the app acked a call sent since the record's previous failure,
// or if no other lane failed meanwhile. A letter needs Rules.Attempts failures that count, or a reject that repeats.
// The last failure must also be the record's own fault, unless its lane had the app to itself.
func checkNoFlood(r *replay) {
	b := blame{replay: r, charges: map[int32]*charge{}, calls: make([]int32, len(r.records)), failures: map[Owner]*laneFailures{}}
	for _, e := range r.events {
		switch e.kind {
		case delivered:
			b.deliver(e)
		case answered:
			b.answer(e)
		case deadLettered:
			b.judge(e.subject)
		default:
		}
	}
	for i, rec := range r.records {
		if rec.foundDead {
			b.judge(int32(i))
		}
	}
	b.checkTrickle()
}

// blame is what checkNoFlood knows so far. It orders things by the numbers of calls.
type blame struct {
	*replay
	charges map[int32]*charge
	// calls has each record's latest call, and ackedCall is the latest call with an ack.
	calls     []int32
	ackedCall int32
	failures  map[Owner]*laneFailures
	trickle   []time.Time
}

// A charge is what the app has held against one record.
type charge struct {
	lane      int32
	counted   int
	permanent bool
	judged    bool
	// The rest describes the latest failure. It stays open until the record's next delivery or its dead letter,
	// because the evidence for it may come later.
	open    bool
	outcome Outcome
	owner   Owner
	// call failed, and previous is the call that failed before it, or zero.
	call, previous int32
	// counts says that it counted, and alone that the app neither acked nor failed another lane.
	counts, alone bool
}

// laneFailures has an owner's latest failed call, its lane, and the latest failed call of any other lane.
type laneFailures struct{ lane, call, otherCall int32 }

func (f *laneFailures) add(lane, call int32) {
	if lane != f.lane {
		f.lane, f.call, f.otherCall = lane, call, max(f.call, f.otherCall)
	}
	f.call = max(f.call, call)
}

// besides returns the latest failed call of another lane than this one.
func (f *laneFailures) besides(lane int32) int32 {
	if lane == f.lane {
		return f.otherCall
	}
	return max(f.call, f.otherCall)
}

// laneOf gives a record with no lane a number of its own.
func (b *blame) laneOf(record int32) int32 {
	if lane := b.records[record].lane; lane != none {
		return lane
	}
	return b.lanes + record
}

func (b *blame) deliver(e event) {
	b.calls[e.subject] = e.call
	if c := b.charges[e.subject]; c != nil {
		b.weigh(c)
	}
}

func (b *blame) answer(e event) {
	call := b.calls[e.subject]
	if e.outcome == Acked {
		b.ackedCall = max(b.ackedCall, call)
	}
	if e.outcome == Acked || e.outcome == Refused {
		return
	}
	c := b.charge(e.subject)
	if e.outcome == Permanent {
		c.permanent = true
		return
	}
	if b.failures[e.owner] == nil {
		b.failures[e.owner] = &laneFailures{lane: none}
	}
	b.failures[e.owner].add(b.laneOf(e.subject), call)
	b.weigh(c)
	c.open, c.outcome, c.owner, c.call, c.previous = true, e.outcome, e.owner, call, c.call
}

func (b *blame) charge(record int32) *charge {
	if b.charges[record] == nil {
		b.charges[record] = &charge{lane: b.laneOf(record)}
	}
	return b.charges[record]
}

// weigh decides whether a record's latest failure counts.
func (b *blame) weigh(c *charge) {
	if !c.open {
		return
	}
	since := cmp.Or(c.previous, c.call)
	acked, othersFailed := b.ackedCall >= since, b.failures[c.owner].besides(c.lane) >= since
	c.open, c.alone = false, !acked && !othersFailed
	if c.counts = c.previous == 0 || acked || !othersFailed || b.rules.Unguarded; c.counts {
		c.counted++
	}
}

func (b *blame) judge(record int32) {
	c := b.charge(record)
	if c.judged || c.permanent || b.records[record].bad {
		return
	}
	c.judged = true
	b.weigh(c)
	if c.outcome == OutageRejected && !b.rules.Unguarded {
		b.trickle = append(b.trickle, b.rejectedAt[record])
	} else if objection := c.objection(b.rules); objection != "" {
		b.violate("%v is a dead letter, though %s", b.id(record), objection)
	}
}

// objection says why the failures do not justify a dead letter; nothing if they do.
func (c *charge) objection(rules Rules) string {
	believed := c.alone || rules.Unguarded
	switch {
	case c.call == 0:
		return "the app never failed it"
	case c.outcome == Outage && !believed:
		return "an outage caused its last failure"
	case rules.Attempts == 0:
		return "retry.attempts is 0"
	case c.counted >= rules.Attempts:
		return ""
	case c.outcome != Rejected && c.outcome != OutageRejected:
		return fmt.Sprintf("only %d of its failures count, and it has %d attempts", c.counted, rules.Attempts)
	case believed || c.counts && c.previous != 0:
		return ""
	default:
		return "its reject did not repeat after an ack"
	}
}

func (b *blame) checkTrickle() {
	slices.SortFunc(b.trickle, time.Time.Compare)
	for first, last := 0, b.rules.Trickle; last < len(b.trickle); first, last = first+1, last+1 {
		if took := b.trickle[last].Sub(b.trickle[first]); took < trickleWindow {
			b.violate("an outage caused %d dead letters within %v, and at most %d in %v are a trickle",
				last-first+1, took, b.rules.Trickle, trickleWindow)
		}
	}
}
