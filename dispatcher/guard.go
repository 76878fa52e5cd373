package dispatcher

import (
	"slices"
	"time"
)

const (
	// rowToSuspect first failures in a row point at the app, not the records.
	rowToSuspect = 5
	// acksToRecover in a row end an outage.
	acksToRecover = 3

	firstProbeWait = 100 * time.Millisecond
	lastProbeWait  = 5 * time.Second
	// A probe that finds no connection costs the app nothing, so those come more often.
	lastConnectWait = 500 * time.Millisecond
	// A busy answer costs the record nothing, and a row of them often means only a row of busy keys.
	firstBusyWait = time.Millisecond
	// Once the wait between fresh probes is this long, they take turns with second chances.
	secondChanceWait = 500 * time.Millisecond
)

// guard tells a failing app from failing records, and paces the probes of one that is not healthy.
type guard struct {
	// enabled is retry.outage_guard. Without it the guard still slows down for a busy or absent app.
	enabled bool
	health  Health
	reason  string

	// row has the first failures that no ack has followed, but for late acks of earlier deliveries.
	// struck sums their records.
	row    []strike
	struck int
	// lastAck is the highest delivery id acked.
	lastAck uint64
	acks    int
	// broke and died say that a call has broken, and that the app was gone afterwards.
	broke, died bool

	// Records that have failed before are paced apart, so that they never hold up a fresh one.
	freshPace, againPace pacer
	// againsTurn offers the next probe to a record that has failed, although fresh ones wait. An app that
	// fails each record once would otherwise never be seen to ack.
	againsTurn bool
}

// strike is a failure of n records, up to a delivery id.
type strike struct {
	id uint64
	n  int
}

type pacer struct {
	// sent is the probe in flight.
	sent *Call
	// The next probe may go at at. If it fails, the one after it waits for wait.
	at, wait time.Duration
}

func (g *guard) pacer(fresh bool) *pacer {
	if fresh {
		return &g.freshPace
	}
	return &g.againPace
}

// suspicious reports whether failures may be the app's fault. That spares records their last attempt
// before there is enough evidence to stop the flow.
func (g *guard) suspicious() bool { return g.enabled && len(g.row) >= rowToSuspect }

// canTellCrashes reports whether a broken call means anything. A proxy with nothing behind it, or a
// port that speaks another protocol, breaks every call without ever acking or going away.
func (g *guard) canTellCrashes() bool { return g.lastAck > 0 || g.died }

// acked takes n acks, up to a delivery id.
func (g *guard) acked(c *Call, id uint64, n int) {
	g.lastAck = max(g.lastAck, id)
	if len(g.row) > 0 {
		g.row = slices.DeleteFunc(g.row, func(s strike) bool {
			if s.id < id {
				g.struck -= s.n
			}
			return s.id < id
		})
	}
	switch {
	case g.health == Healthy:
		return
	case g.health == Failing && len(g.row) > 0, g.health == Down && !c.probe:
		// A late ack of a call from before the trouble.
		return
	}
	g.freshPace.at, g.freshPace.wait, g.againPace.at, g.againPace.wait = 0, 0, 0, 0
	g.againsTurn = c.secondChance
	if g.acks += n; g.health != Failing || g.acks >= acksToRecover {
		g.become(Healthy, "")
	}
}

// failed takes a failure. undecided is the number of records that the app still has.
func (g *guard) failed(c *Call, s strike, first bool, v Verdict, undecided int, now time.Duration) {
	if c.probe && v.Kind != Permanent {
		g.slowDown(c, v, now)
	}
	g.broke = g.broke || v.Kind == Broken
	switch {
	case v.Kind == Unreachable && s.id < g.lastAck:
		return
	case v.Kind == Unreachable:
		g.died = g.broke
		g.become(Down, v.Reason)
		return
	case g.health == Down && !c.probe:
	case g.health == Down && !g.suspicious():
		g.become(Healthy, "")
	case g.health == Down:
		g.become(Failing, v.Reason)
	}
	if !first || v.Kind == Permanent || !g.enabled && v.Kind != Busy {
		return
	}
	g.acks = 0
	if s.id < g.lastAck {
		// It has been overtaken already, so any ack at all will clear it.
		s.id = 0
	}
	if g.health == Healthy || len(g.row) < rowToSuspect {
		g.row = append(g.row, s)
		g.struck += s.n
	}
	// Failures often come back sooner than acks, so a few among many calls under way prove nothing.
	switch {
	case len(g.row) < rowToSuspect || 2*g.struck < undecided || g.health == Down:
	case v.Kind != Busy:
		g.become(Failing, v.Reason)
	case g.health == Healthy:
		g.become(Overloaded, v.Reason)
	}
}

// slowDown delays the next probe after one that failed.
func (g *guard) slowDown(c *Call, v Verdict, now time.Duration) {
	shortest, longest := firstProbeWait, lastProbeWait
	switch v.Kind {
	case Unreachable:
		longest = lastConnectWait
	case Busy:
		shortest = firstBusyWait
	default:
	}
	p := g.pacer(c.fresh)
	p.wait = min(max(2*p.wait, shortest), longest)
	p.at = now + p.wait
	g.againPace.at, g.againPace.wait = max(g.againPace.at, p.at), max(g.againPace.wait, p.wait)
	g.againsTurn = c.fresh && v.Kind != Unreachable && p.wait >= secondChanceWait
}

// giveSecondChance reports whether a record that has failed may take the place of the fresh probe that is due.
func (g *guard) giveSecondChance(now time.Duration) bool {
	if last := g.againPace.sent; !g.againsTurn || last != nil && last.open > 0 {
		return false
	}
	// The next fresh probe waits its turn, but not for a call that hangs.
	g.againsTurn, g.freshPace.at = false, now+max(g.freshPace.wait, secondChanceWait)
	return true
}

// ended frees the way for the next probe, whatever became of this call.
func (g *guard) ended(c *Call) {
	if p := g.pacer(c.fresh); p.sent == c {
		p.sent = nil
	}
}

func (g *guard) become(health Health, reason string) {
	if g.health != health {
		g.acks = 0
	}
	if health == Healthy {
		g.freshPace, g.againPace, g.againsTurn = pacer{}, pacer{}, false
	}
	g.health, g.reason = health, reason
}
