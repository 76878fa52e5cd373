package destination

import (
	"math"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
)

const (
	// A call is far older than usual at this many times the usual latency, and this age at least.
	overdueFactor = 4
	leastOverdue  = 100 * time.Millisecond
	// Looking at every ready record's lane is slow, so at full speed only one pick of the newest in this many does.
	slowSearchEvery = 32
	// A backlog comes in chunks that are smaller than a batch. So once a chunk has made this many records
	// ready, a batch waits this long for the next ones, even with no max_wait.
	backlogChunk = 32
	backlogWait  = 2 * time.Millisecond
)

// Offer is a call that may be made now. The caller fills it with Peek and Take, and then passes it to Start.
type Offer struct {
	// Records and Bytes are the most that it may hold. One record may go whatever its size.
	Records, Bytes int
	// Queued is the number of records in the queue that it draws from.
	Queued int

	kind  kind
	probe bool
	// index is the place in its queue of the call's next record.
	index, maxLoad int
	// picked says that a record was taken. If the caller drops that one as stale, the oldest takes its place: a search
	// for each of many stale records would take quadratic time.
	picked bool
	now    time.Duration
}

// Offer returns the call to make now, if there is any; otherwise WakeAt says when to ask again. It commits to nothing.
// followers counts the records that could join a batch behind their keys' first ones.
func (a *App[T]) Offer(now time.Duration, followers int) (Offer, bool) {
	a.wakeAt = never
	a.retries.endBackoffs(now, a.health.ackedID)
	if len(a.retries.backoff) > 0 {
		a.due(time.Duration(a.retries.backoff[0].Rank), now)
	}
	full := a.flight.slots(a.flight.all) >= a.limits.Concurrency.Max || a.flight.isolating()
	if len(a.first)+len(a.retries.ready) == 0 || full || !a.due(a.rate.readyAt(now), now) {
		return Offer{}, false
	}
	a.flight.expire(now-a.overdueAge(), a.health.ackedID)

	retry, canRetry, holdBack := a.offerRetry(now)
	// The queues take turns.
	if canRetry && !a.last.retry() {
		return retry, true
	}
	if first, ok := a.offerFirst(now, followers, holdBack); ok {
		return first, true
	}
	return retry, canRetry
}

// WakeAt returns when Offer, which last had no call, may have one without any other event.
func (a *App[T]) WakeAt() (time.Duration, bool) { return a.wakeAt, a.wakeAt != never }

// due reports whether a time has come, and otherwise asks to be woken for it.
func (a *App[T]) due(at, now time.Duration) bool {
	if at > now {
		a.wakeAt = min(a.wakeAt, at)
	}
	return at <= now
}

func (a *App[T]) overdueAge() time.Duration {
	if a.health.ackedID == 0 {
		return firstProbeWait
	}
	return max(leastOverdue, overdueFactor*a.window.latency())
}

// mayProbe reports whether a queue that cannot go at full speed may send one record. If the window has no room, that
// needs calls that hang: the probe's ack would show that they are not just waiting in the app's queue.
func (a *App[T]) mayProbe(p *pace, hasRoom bool, now time.Duration) bool {
	if !hasRoom && a.flight.oldest != nil && a.flight.oldest.firstID < a.health.ackedID {
		a.due(a.flight.oldest.sentAt+a.overdueAge(), now)
	}
	return (hasRoom || a.due(a.progressAt+a.overdueAge(), now)) && a.due(p.nextAt, now)
}

// room is the most records in a call that may take this many slots, under a limit on the app's load; zero for none.
func (a *App[T]) room(slots, maxLoad int) int {
	f := &a.flight
	slots = min(slots, a.limits.Concurrency.Max-f.slots(f.all))
	if slots <= 0 {
		return 0
	}
	room := min(a.window.batch(), a.rate.available())
	if f.perRecord {
		room = min(room, slots)
	}
	if f.limited > 0 {
		room = min(room, f.maxLoad-f.current.records)
	}
	if maxLoad > 0 {
		room = min(room, maxLoad-f.current.records)
	}
	return max(room, 0)
}

// offerFirst offers first tries. holdBack keeps all but probes from going.
func (a *App[T]) offerFirst(now time.Duration, followers int, holdBack bool) (Offer, bool) {
	if len(a.first) == 0 {
		return Offer{}, false
	}
	f := &a.flight
	free := a.window.slots() - f.slots(f.current)
	if a.limits.Mode == config.ModeBatch {
		// The calls in flight may be smaller than the next would be.
		free = max(free, (int(a.window.size)-f.current.records)/a.window.batch())
	}
	if f.current == f.currentRetries {
		// Retries may hang until they time out, so one call always goes beside them.
		free = max(free, 1)
	}
	o := Offer{Records: a.room(free, 0), Bytes: a.window.bytes(now), Queued: len(a.first)}
	switch hasRoom := o.Records > 0 && !holdBack; {
	case !hasRoom || !a.health.takesFirstTries(now):
		o.Records, o.kind, o.probe = 1, newest, true
		if hasRoom && a.lastFirst == newest {
			o.kind = anyFirst
		}
		return o, a.mayProbe(&a.firstPace, hasRoom, now)
	case a.oldestFailing >= several && a.lastFirst == oldest:
		o.Records, o.kind = 1, newest
		return o, true
	}
	return o, a.limits.Mode != config.ModeBatch || a.batchIsDue(len(a.first)+followers >= o.Records, now)
}

// offerRetry offers retries, which get half of the slots at most. holdBack says that the next of them waits for the
// app to have less.
func (a *App[T]) offerRetry(now time.Duration) (o Offer, ok, holdBack bool) {
	f, q := &a.flight, &a.retries
	allowed := max(a.limits.Concurrency.Max/2, 1) - f.slots(f.allRetries)
	if len(q.ready) == 0 || allowed <= 0 {
		return Offer{}, false, false
	}
	window := a.window.slots()
	free := min(allowed, max(window/2, 1)-f.slots(f.currentRetries))
	if f.currentRetries.calls > 0 {
		free = min(free, window-f.slots(f.current))
	}

	next := q.ready[0].Value
	o = Offer{Records: a.room(free, 0), Bytes: a.window.bytes(now), Queued: len(q.ready), kind: afterAck, maxLoad: next.MaxLoad, now: now}
	if a.health.retries > 0 && a.hasItsAck(next) {
		room := a.room(free, next.MaxLoad)
		if holdBack = room == 0 && next.MaxLoad > 0 && next.MaxLoad <= f.current.records; room > 0 {
			o.Records = room
			return o, true, false
		}
		o.Records = 0
	}

	p := &a.retryPace
	if !a.health.down && (q.len()+f.allRetries.records == 1 || !a.guarded && a.health.state(now) == Healthy) {
		// One record is paced by its own backoff.
		p = new(pace)
	}
	if !a.mayProbe(p, o.Records > 0, now) || !a.due(q.probeAt, now) {
		return Offer{}, false, holdBack
	}
	// Calls that broke together must not do so again. And a record that kills the app must not be the first thing that
	// it gets after each restart, or no try would ever follow an ack.
	skipBroken := f.currentRetries.calls > 0 || len(a.first) > 0
	if o.index = q.findProbe(now, skipBroken, a.latest); o.index < 0 {
		a.due(q.probeAt, now)
		return Offer{}, false, holdBack
	}
	o.Records, o.kind, o.probe, o.maxLoad = 1, anyRetry, true, 0
	return o, true, holdBack
}

func (a *App[T]) hasItsAck(r *retry[T]) bool { return r.AckAfter < a.health.ackedID }

// Added tells of a chunk of records that made this many ready.
func (a *App[T]) Added(ready int, now time.Duration) {
	if ready >= backlogChunk {
		a.backlogUntil = now + backlogWait
	}
}

// batchIsDue reports whether a batch is full or has waited long enough for more records.
func (a *App[T]) batchIsDue(full bool, now time.Duration) bool {
	a.batchDue = min(a.batchDue, max(now+a.limits.Batch.MaxWait, a.backlogUntil))
	return full || a.due(a.batchDue, now)
}

// Peek returns the record that would be the call's next.
func (a *App[T]) Peek(o *Offer) (record T, ok bool) {
	switch {
	case o.kind.retry():
		if o.index >= len(a.retries.ready) {
			return record, false
		}
		r := a.retries.ready[o.index].Value
		if o.probe {
			return r.record, r.At <= o.now
		}
		return r.record, a.hasItsAck(r) && r.MaxLoad == o.maxLoad
	case len(a.first) == 0:
		return record, false
	case o.picked:
	case o.kind == newest && (o.probe || a.rng.IntN(slowSearchEvery) == 0):
		// A key that still gets records is as new as the latest of them.
		for i, item := range a.first {
			if a.latest(item.Value) > a.latest(a.first[o.index].Value) {
				o.index = i
			}
		}
	case o.kind == newest:
		o.index = a.first.Highest()
	case o.kind == anyFirst:
		o.index = a.rng.IntN(len(a.first))
	}
	return a.first[o.index].Value, true
}

// Take removes the record that Peek returned from its queue.
func (a *App[T]) Take(o *Offer) {
	if o.kind.retry() {
		a.retries.ready.Remove(o.index)
	} else {
		a.first.Remove(o.index)
	}
	o.index, o.picked = 0, true
}

// Start takes a call of n records that was made of an offer.
func (a *App[T]) Start(c *Call, o *Offer, n int, now time.Duration) {
	if c.kind = o.kind; o.maxLoad < math.MaxInt {
		c.maxLoad = o.maxLoad
	}
	a.flight.start(c, n, now)
	a.window.peak = max(a.window.peak, c.load)
	a.rate.take(n)

	p := &a.retryPace
	if a.last = c.kind; !c.kind.retry() {
		p, a.lastFirst, a.batchDue = &a.firstPace, c.kind, never
	}
	if c.kind == afterAck {
		a.health.retries--
	}
	if o.probe {
		if a.health.state(now) != Healthy {
			// The wait grows to spare an app that may only be slow. For one that fails, it would delay the recovery.
			p.wait = 0
		}
		p.sent(c, a.limits.Timeout/time.Duration(a.limits.Concurrency.Max))
	} else {
		a.progressAt = now
	}
}
