package dispatcher

import (
	"maps"
	"slices"
	"time"
)

// Stop starts nothing new on these partitions. What is under way goes on, and their ledgers hear of it,
// until they are abandoned.
func (d *Dispatcher) Stop(parts ...*Partition) {
	d.step(func() { d.sched.Close(parts...) })
}

// Idle reports whether none of a partition's records is with the app or on its way to a topic.
func (d *Dispatcher) Idle(p *Partition) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return p.Idle()
}

// Running returns the offsets that keep a partition from being Idle, ascending.
func (d *Dispatcher) Running(p *Partition) []int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.Running(p)
}

// Settle is Scheduler.Settle.
func (d *Dispatcher) Settle(p *Partition, ended map[int64]bool) (settled []int64) {
	d.step(func() { settled = d.sched.Settle(time.Now(), p, ended) })
	return settled
}

// Running returns the offsets that keep a partition from being Idle, ascending. It returns none while a hold's
// letter is being written or delivered: the next owner could not wait for that by its offset.
func (s *Scheduler) Running(p *Partition) (offsets []int64) {
	var running []*entry
	for c := range s.calls.all {
		for _, r := range c.records {
			if r != nil && r.part == p {
				running = append(running, r)
			}
		}
	}
	for r := range s.aside {
		if r.part == p && r.state == diverting {
			running = append(running, r)
		}
	}
	for _, r := range running {
		if t := r.trouble; t != nil && (t.letter != nil || t.hold != nil) {
			return nil
		}
		offsets = append(offsets, r.Offset)
	}
	s.flushHolds([]*Partition{p})
	slices.Sort(offsets)
	return offsets
}

// Settle ends the wait of records that were added with RunsElsewhere. ended says of each offset whether the
// earlier owner finished it; if not, it goes its usual way. Settle returns the offsets that it found, ascending.
func (s *Scheduler) Settle(now time.Time, p *Partition, ended map[int64]bool) (settled []int64) {
	s.tick(now)
	for _, offset := range slices.Sorted(maps.Keys(ended)) {
		r := p.elsewhere[offset]
		if r == nil {
			continue
		}
		delete(p.elsewhere, offset)
		settled = append(settled, offset)
		hasTurn := r.state == elsewhere
		if hasTurn {
			s.takeBack(r)
		}
		switch {
		case r.state == diverting:
			// An operator has skipped it.
		case ended[offset]:
			s.finish(r)
		case hasTurn:
			s.admit(r)
		}
	}
	return settled
}

// runsElsewhere reports whether r waits for news from an earlier owner.
func (r *entry) runsElsewhere() bool { return r.RunsElsewhere && r.part.elsewhere[r.Offset] == r }
