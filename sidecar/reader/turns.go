package reader

import (
	"slices"
	"time"
)

// Whenever its queue has been full, the client asks for partitions in the same order, and a broker gives the
// later ones only the room that the earlier ones leave. Under a backlog, the first partition would be read to
// its end before the last got anything. So those that have had a turn yield, until none is left out.
const (
	turnLength = 2 * time.Second
	// If nothing comes for this long, those that were yielded to have nothing to give, as when their broker
	// is down. They are not waited for again for a while.
	patience   = 300 * time.Millisecond
	absenceFor = 30 * time.Second
)

// turns is the clock of the turns.
type turns struct {
	endsAt time.Time
	// emptySince is zero unless the last Read got nothing.
	emptySince time.Time
}

// turn is one partition's part in them.
type turn struct {
	// served says that it has had records in this turn.
	served, yielding bool
	absentUntil      time.Time
}

func (t *turns) note(gotMessages bool, now time.Time) {
	if gotMessages {
		t.emptySince = time.Time{}
	} else if t.emptySince.IsZero() {
		t.emptySince = now
	}
}

// review decides which partitions yield.
func (t *turns) review(parts []*Partition, now time.Time) {
	waits := func(p *Partition) bool { return p.fetching && p.hasBacklog() && now.After(p.turn.absentUntil) }
	yields := func(p *Partition) bool { return p.turn.yielding }
	switch empty := !t.emptySince.IsZero(); {
	case empty && slices.ContainsFunc(parts, yields):
		if now.Sub(t.emptySince) < patience && slices.ContainsFunc(parts, waits) {
			return
		}
		for _, p := range parts {
			if waits(p) {
				p.turn.absentUntil = now.Add(absenceFor)
			}
			p.turn.yielding = false
		}
	case !slices.ContainsFunc(parts, func(p *Partition) bool { return p.turn.served }):
		// A turn begins with its first record.
	case now.Before(t.endsAt):
		return
	default:
		leftOut := slices.ContainsFunc(parts, func(p *Partition) bool { return waits(p) && !p.turn.served })
		for _, p := range parts {
			p.turn.yielding = leftOut && (yields(p) || p.turn.served && p.hasBacklog())
			p.turn.served = false
		}
	}
	t.endsAt = now.Add(turnLength)
}

func (p *Partition) hasBacklog() bool { return p.end.Load() > p.next }
