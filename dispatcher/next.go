package dispatcher

import (
	"cmp"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// A backlog comes in chunks that are smaller than a batch. So once a chunk has made this many records
// ready, a batch waits this long for the next ones, even with no max_wait.
const (
	floodRecords = 32
	floodWait    = 2 * time.Millisecond
)

// Next returns the next call to make, or nil if none may be made now. The driver must End it.
func (s *Scheduler) Next(now time.Time) *Call {
	s.tick(now)
	s.settleDoubts()
	s.wake = never
	// A call comes out empty when all that it drew was stale.
	for s.MayHaveCall() && s.due(s.rate.readyAt(s.now)) {
		c := s.draw()
		if c == nil {
			break
		}
		if len(c.records) > 0 {
			c.sentAt, c.early.Kind = s.now, Ack
			s.flight.launch(c)
			s.rate.take(len(c.records))
			s.stats.Calls++
			if c.probe {
				s.guard.pacer(c.fresh).sent = c
			}
			return c
		}
	}
	return nil
}

// MayHaveCall is a cheap guess at whether Next would return a call. It is never wrongly false, except
// at WakeAt.
func (s *Scheduler) MayHaveCall() bool {
	if s.flight.alone || s.inFlight() >= s.policy.Concurrency.Max || s.ready() == 0 {
		return false
	}
	return s.guard.health != Healthy || s.inFlight() < s.limit.slots() || s.flight.fresh == 0
}

// inFlight is what concurrency.max counts.
func (s *Scheduler) inFlight() int {
	if s.policy.Mode == config.ModeStream {
		return s.flight.records
	}
	return s.flight.calls
}

// due reports whether a time has come, and otherwise asks to be woken for it.
func (s *Scheduler) due(at time.Duration) bool {
	if at > s.now {
		s.wake = min(s.wake, at)
	}
	return at <= s.now
}

// draw picks the queue that the next call comes from, and fills the call.
func (s *Scheduler) draw() *Call {
	free := s.limit.slots() - s.inFlight()
	switch {
	case s.guard.health != Healthy:
		return s.probe()
	case len(s.suspects) > 0:
		return s.isolate(0)
	case free > 0 && len(s.again) > 0 && (len(s.fresh) == 0 || s.again[0].rank < s.fresh[0].rank):
		return s.fill(&s.again, s.room(free))
	case len(s.fresh) == 0:
		return nil
	}
	// With no slot free, every record in flight has failed before. Those may hang until they time out,
	// so one fresh call goes beside them.
	room := s.room(max(free, 1))
	if s.policy.Mode == config.ModeBatch && !s.batchIsDue(room) {
		return nil
	}
	return s.fill(&s.fresh, room)
}

// room is the most records that the next call may hold.
func (s *Scheduler) room(free int) int {
	room := min(s.limit.batch(), s.rate.available())
	if s.policy.Mode == config.ModeStream {
		return min(room, free)
	}
	return room
}

// batchIsDue reports whether the fresh records fill a batch or have waited long enough for more.
func (s *Scheduler) batchIsDue(room int) bool {
	available := len(s.fresh)
	if s.policy.runs() {
		available += s.waiting
	}
	s.batchDue = min(s.batchDue, max(s.now+s.policy.Batch.MaxWait, s.floodUntil))
	if available < room && !s.due(s.batchDue) {
		return false
	}
	s.batchDue = never
	return true
}

// probe draws one record to find out whether the app has recovered. A record that has not failed says
// more about that, and a random one gets past a run of bad records.
func (s *Scheduler) probe() *Call {
	fresh := len(s.fresh) > 0
	pace := s.guard.pacer(fresh)
	if pace.sent != nil || s.guard.pacer(true).sent != nil || !s.due(pace.at) {
		return nil
	}
	var c *Call
	switch again, suspect := byLastTry(s.again, -1), byLastTry(s.suspects, -1); {
	case fresh && s.guard.health == Down:
		c = s.one(&s.fresh, 0)
	case fresh && again >= 0 && s.guard.giveSecondChance(s.now):
		// The latest failure is most likely a probe's, and not a record that was bad before the outage.
		c = s.one(&s.again, byLastTry(s.again, +1))
		c.secondChance = true
	case fresh:
		c = s.one(&s.fresh, s.rng.IntN(len(s.fresh)))
	case suspect < 0 || again >= 0 && s.again[again].record.trouble.lastID < s.suspects[suspect].record.trouble.lastID:
		c = s.one(&s.again, again)
	default:
		c = s.isolate(suspect)
	}
	if c != nil {
		c.probe = true
	}
	return c
}

// byLastTry returns the index of the troubled record that was tried longest ago (-1) or last (+1), or else -1.
func byLastTry(q queue, end int) int {
	best := -1
	for i, e := range q {
		if best < 0 || cmp.Compare(e.record.trouble.lastID, q[best].record.trouble.lastID) == end {
			best = i
		}
	}
	return best
}

// isolate draws a suspect, once the app has nothing else.
func (s *Scheduler) isolate(i int) *Call {
	if s.flight.records > 0 {
		return nil
	}
	c := s.one(&s.suspects, i)
	c.alone = true
	return c
}

func (s *Scheduler) newCall(from *queue) *Call {
	c := &Call{fresh: from == &s.fresh}
	c.records = c.oneRecord[:0]
	return c
}

func (s *Scheduler) one(q *queue, i int) *Call {
	c := s.newCall(q)
	s.take(c, q.remove(i))
	return c
}

// fill draws the oldest records of q, each with its lane's run where the policy allows.
func (s *Scheduler) fill(q *queue, room int) *Call {
	c := s.newCall(q)
	runs := s.policy.runs()
	if runs {
		c.records = slices.Grow(c.records, min(room, len(*q)+s.waiting))
	} else {
		c.records = slices.Grow(c.records, min(room, len(*q)))
	}
	bytes := s.limit.bytes(s.now)
	fits := func(r *entry) bool {
		most := room
		if r.trouble != nil && r.trouble.batchCap > 0 {
			most = min(most, r.trouble.batchCap)
		}
		if len(c.records) > 0 && (len(c.records) >= most || c.bytes+int(r.size) > bytes) {
			return false
		}
		room = most
		return true
	}
	for len(*q) > 0 && fits((*q)[0].record) {
		r := q.remove(0)
		if !s.take(c, r) || !runs || r.lane == nil {
			continue
		}
		for l := r.lane; l.head != nil && s.mayFollow(l.head) && fits(l.head); {
			s.take(c, s.unlink(l.head))
		}
	}
	return c
}

// mayFollow reports whether r may be sent in a run, before its own turn has come.
func (s *Scheduler) mayFollow(r *entry) bool {
	_, diverted := s.diversion(r)
	return !diverted && (r.trouble == nil || r.trouble.crashes < crashesToIsolate)
}

// take adds r to the call, unless r has gone stale while it waited.
func (s *Scheduler) take(c *Call, r *entry) bool {
	switch {
	case r.superseded:
		s.skip(r, record.Superseded)
	case s.policy.MaxAge > 0 && r.Age(s.clock) > s.policy.MaxAge:
		s.skip(r, record.TooOld)
	default:
		c.records = append(c.records, r)
		c.bytes += int(r.size)
		return true
	}
	return false
}
