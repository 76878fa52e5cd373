package sidecar

import (
	"sync/atomic"
	"time"
)

// flow is whether a partition is fetched, and if not, why. An operator's pause is no part of it. Only the
// poll goroutine uses it, except that anyone may read full.
type flow struct {
	// full says that fetching waits for room in the buffer. shareBuffer decides that.
	full      atomic.Bool
	fullSince time.Time
	// turn is its part in the current round. takeTurns decides when that is over.
	turn turn
	// held says that the client has been told to stop, for either reason.
	held bool
}

func (f *flow) setFull(full bool) {
	if full != f.full.Load() {
		f.full.Store(full)
		f.fullSince = time.Now()
	}
}

// steer pauses the partitions that are full or have had their turn, and resumes the others. It runs after
// every burst, so it allocates and calls the client only when something changes.
func (m *member) steer() {
	parts, now := m.owned(), time.Now()
	m.shareBuffer(parts)
	takeTurns(parts, m.buffer, now, now.Sub(m.chunk.flushedAt))
	stop, start, anyHeld := updateHolds(parts)
	m.anyHeld = anyHeld
	m.pause(stop)
	m.fetchFromNext(start)
}

// updateHolds holds the partitions that have a reason to wait, and returns those for which that is a change.
func updateHolds(parts []*partition) (stop, start []*partition, anyHeld bool) {
	for _, p := range parts {
		if p.paused {
			continue
		}
		hold := p.flow.full.Load() || p.flow.turn.over
		if hold && !p.flow.held {
			stop = append(stop, p)
		} else if !hold && p.flow.held {
			start = append(start, p)
		}
		p.flow.held, anyHeld = hold, anyHeld || hold
	}
	return stop, start, anyHeld
}
