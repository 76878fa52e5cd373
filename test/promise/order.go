package promise

import "slices"

// laneState is what checkKeyOrder knows of a lane.
type laneState struct {
	// inFlight has the deliveries that the sidecars are still waiting for.
	inFlight []delivery
	// head began the lane's latest call, and tail is that call's latest record. Their call is 0 at first.
	head, tail delivery
}

// A delivery is a delivered event and its index.
type delivery struct {
	event
	at int
}

// checkKeyOrder requires that a lane has no more with the app than it may, and with per_key 1, that each
// record waits for the one before and that no owner goes backwards.
func checkKeyOrder(r *replay) {
	lanes := make([]laneState, r.lanes)
	// cut has each owner's last call that a broken connection ended.
	cut := map[Owner]int32{}
	var lastCall int32
	for at, e := range r.events {
		switch e.kind {
		case disconnected:
			cut[e.owner] = lastCall
		case delivered, answered:
			lastCall = max(lastCall, e.call)
			if r.records[e.subject].lane == none {
				continue
			}
			lane := &lanes[r.records[e.subject].lane]
			lane.inFlight = slices.DeleteFunc(lane.inFlight, func(d delivery) bool {
				ended := e.kind == answered && d.owner == e.owner && d.subject == e.subject
				return ended || d.call <= cut[d.owner] || r.absent(d.owner, d.at, at)
			})
			if e.kind == delivered {
				r.checkTurn(at, lane)
			}
		default:
		}
	}
}

func (r *replay) checkTurn(at int, lane *laneState) {
	e := delivery{r.events[at], at}
	inRun := r.rules.KeyRuns && lane.tail.call == e.call
	if r.rules.PerKey == 1 {
		r.checkSequence(at, lane, inRun)
	}
	if !inRun {
		lane.head = e
	}
	lane.tail = e
	if r.absent(e.owner, at, at) {
		return
	}
	if !inRun && r.width(lane) >= r.rules.PerKey {
		r.violate("event %d delivers %v while the app still has %v", at, r.id(e.subject), r.id(lane.inFlight[0].subject))
	}
	lane.inFlight = append(lane.inFlight, e)
}

func (r *replay) checkSequence(at int, lane *laneState, inRun bool) {
	e := r.events[at]
	before := r.previous[e.subject]
	if inRun {
		// A run leaves out records that are finished already.
		for before != none && before != lane.tail.subject && r.finished(before, at) {
			before = r.previous[before]
		}
		if before != lane.tail.subject {
			r.violate("event %d has %v next after %v in a run", at, r.id(e.subject), r.id(lane.tail.subject))
		}
		return
	}
	if before != none && !r.finished(before, at) {
		r.violate("event %d delivers %v before %v is finished", at, r.id(e.subject), r.id(before))
	}
	// A process that lost a partition may get it back, and then starts again from the last commit.
	if lane.head.call != 0 && lane.head.owner == e.owner && r.records[e.subject].offset < r.records[lane.head.subject].offset &&
		!r.absent(e.owner, lane.head.at, at) && !r.forgotten(e.subject, at) {
		r.violate("event %d delivers %v after %v", at, r.id(e.subject), r.id(lane.head.subject))
	}
}

// forgotten says whether the last commit before event at had no room to say that the record was finished.
func (r *replay) forgotten(record int32, at int) bool {
	for _, e := range slices.Backward(r.events[:at]) {
		if e.kind == committed && r.commits[e.subject].partition == r.records[record].partition {
			return r.commits[e.subject].Partial
		}
	}
	return false
}

// width is how much of per_key a lane uses. A run counts as one.
func (r *replay) width(lane *laneState) int {
	n := 0
	for i, d := range lane.inFlight {
		if !r.rules.KeyRuns || i == 0 || d.call != lane.inFlight[i-1].call {
			n++
		}
	}
	return n
}
