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
// A failure counts if it is the record's first, if the app has acked a call sent since the last one that counted, or if no
// other lane failed since the record's previous failure. One that the record caused also counts if the app has acked a
// call sent since its first. A letter needs Rules.Attempts failures that count, or a reject that repeats. An outage may
// cause the last of them only if the lane had the app to itself, or if the record caused all the others.
func checkNoFlood(r *replay) {
	b := blame{replay: r, charges: map[int32]*charge{}, calls: make([]int32, len(r.records)), failures: map[Owner]*laneFailures{}}
	for _, e := range r.events {
		switch e.kind {
		case delivered:
			b.calls[e.subject] = e.call
		case answered:
			b.answer(e)
		case deadLettered:
			b.judge(e.subject)
		default:
		}
	}
	for i, rec := range r.records {
		if rec.foundDead || rec.held && !rec.follower {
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
	calls        []int32
	ackedCall    int32
	failures     map[Owner]*laneFailures
	failureCount int32
	trickle      []time.Time
}

// A charge is what the app has held against one record.
type charge struct {
	// counted is the number of failures that count, and own those of them that the record caused.
	counted, own int
	// call is the latest that failed, with outcome, firstCall the first, and countedCall the latest that counted.
	call, firstCall, countedCall int32
	outcome                      Outcome
	// failure is the number of the latest, among those of all records.
	failure int32
	// objection says why the failures do not justify a dead letter. Once they have, earned stays set, because the letter
	// may be written after a new owner has tried the record again.
	objection      string
	earned, judged bool
	// trickles says the same of a letter that is within the rules only as part of a trickle.
	trickles bool
}

// laneFailures has an owner's latest failure, its lane, and the latest failure of any other lane.
type laneFailures struct{ lane, latest, other int32 }

func (f *laneFailures) add(lane, failure int32) {
	if lane != f.lane {
		f.lane, f.other = lane, f.latest
	}
	f.latest = failure
}

// besides returns the latest failure of another lane than this one.
func (f *laneFailures) besides(lane int32) int32 {
	if lane == f.lane {
		return f.other
	}
	return f.latest
}

// laneOf gives a record with no lane a number of its own.
func (b *blame) laneOf(record int32) int32 {
	if lane := b.records[record].lane; lane != none {
		return lane
	}
	return b.lanes + record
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
		c.earned = true
		return
	}
	if b.failures[e.owner] == nil {
		b.failures[e.owner] = &laneFailures{lane: none}
	}
	lane, first := b.laneOf(e.subject), c.call == 0
	own := e.outcome == Failed || e.outcome == Rejected
	acked, othersFailed := b.ackedCall >= c.countedCall || own && b.ackedCall >= c.firstCall, b.failures[e.owner].besides(lane) > c.failure
	// An ack from before the record's previous failure says nothing of this one.
	alone := !first && !othersFailed && b.ackedCall < c.call || b.rules.Unguarded
	b.failureCount++
	b.failures[e.owner].add(lane, b.failureCount)
	c.call, c.failure, c.outcome = call, b.failureCount, e.outcome
	if !first && !acked && othersFailed && !b.rules.Unguarded {
		c.objection = "its last failure followed no ack"
		return
	}
	c.counted, c.firstCall, c.countedCall = c.counted+1, cmp.Or(c.firstCall, call), call
	if own {
		c.own++
	}
	c.objection = c.object(b.rules, alone)
	c.earned = c.earned || c.objection == ""
	c.trickles = c.trickles || e.outcome == OutageRejected && c.counted > 1
}

func (b *blame) charge(record int32) *charge {
	if b.charges[record] == nil {
		b.charges[record] = &charge{objection: "the app never failed it"}
	}
	return b.charges[record]
}

// object says why the failures so far, of which the last counted, do not justify a dead letter; nothing if they do.
func (c *charge) object(rules Rules, alone bool) string {
	switch {
	case c.outcome == OutageRejected && !rules.Unguarded, c.outcome == Outage && !alone && (c.own == 0 || c.own < c.counted-1):
		return "an outage caused its last failure"
	case rules.Attempts == 0:
		return "retry.attempts is 0"
	case c.counted == 1 && !rules.Unguarded:
		return "it failed only once"
	case c.counted >= rules.Attempts, c.outcome == Rejected, c.outcome == OutageRejected:
		return ""
	}
	return fmt.Sprintf("only %d of its failures count, and it has %d attempts", c.counted, rules.Attempts)
}

func (b *blame) judge(record int32) {
	c := b.charge(record)
	switch {
	case c.judged || c.earned || b.records[record].bad:
	case c.outcome == OutageRejected || c.trickles:
		b.trickle = append(b.trickle, b.rejectedAt[record])
	default:
		b.violate("%v is a dead letter, though %s", b.id(record), c.objection)
	}
	c.judged = true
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
