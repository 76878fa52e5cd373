package membership

import (
	"errors"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/statetopic"
)

// What a commit has no room for is written to the state topic. A commit never waits for that: it has what
// fits of the present state, and points at the last one that the topic has confirmed.

const (
	// A handover waits this long at most for its last state to be written.
	longestLastWrite = 5 * time.Second
	// The pause after a failed write doubles between these.
	shortestWritePause, longestWritePause = 500 * time.Millisecond, 30 * time.Second
)

// stateWriter keeps one write in flight at most.
type stateWriter struct {
	sent  map[*Partition]sentState
	dueAt time.Time
	// pause and err are those of the last write, if it failed.
	pause time.Duration
	err   error
	// listed is what Listed gave, while a write is in flight.
	listed map[record.TopicPartition][]uint64
}

type sentState struct {
	to      *outside
	entries []offsets.Entry
	version uint64
}

func (w *stateWriter) failure() error {
	if w.err == nil {
		return errors.New("the state topic has not answered")
	}
	return w.err
}

func (m *Machine) writeStates(now time.Time) {
	w := &m.states
	if w.sent != nil {
		return
	}
	m.findUnused()
	if now.Before(w.dueAt) {
		return
	}
	sent, updates := map[*Partition]sentState{}, map[record.TopicPartition]statetopic.Update{}
	for name, a := range m.owned {
		if o := a.part.outside; a.goal != drop && o.behind() {
			sent[a.part], updates[name] = sentState{o, o.latest.Entries, o.wanted}, statetopic.Update{After: o.series, State: o.latest}
		}
	}
	if len(sent) > 0 {
		w.sent = sent
		m.host.WriteStates(updates)
	}
}

// StatesWritten gives the outcome of a Host's WriteStates.
func (m *Machine) StatesWritten(now time.Time, written map[record.TopicPartition]offsets.Series, err error) {
	w := &m.states
	for p, s := range w.sent {
		o := s.to
		// After an error this is a series that has not begun.
		if o.series = written[p.Name]; err == nil {
			o.pointer, o.recorded, o.written = o.series.Pointer, s.entries, s.version
			p.recommits++
		}
	}
	w.sent = nil
	m.noteWrite(now, err)
	m.Tick(now)
}

func (m *Machine) noteWrite(now time.Time, err error) {
	w := &m.states
	switch {
	case err == nil && w.err != nil:
		m.log.Info("can write to the state topic again")
	case err != nil && w.err == nil:
		m.log.Warn("cannot write to the state topic; a handover or a crash will repeat what the commits have no room for", "error", err)
	}
	if w.err = err; err == nil {
		w.pause = 0
	} else {
		w.pause = min(max(2*w.pause, shortestWritePause), longestWritePause)
		w.dueAt = now.Add(w.pause)
	}
	for _, a := range m.draining {
		if !a.drained || a.goal != handOver {
			continue
		}
		if m.commits.dueAt = now; err != nil {
			a.writeBy = now
		}
	}
}

// beginLastWrite leaves time for the commit that has to follow the write.
func (m *Machine) beginLastWrite(now time.Time, a *assignment) {
	a.writeBy, m.states.dueAt = now.Add(min(longestLastWrite, a.deadline.Sub(now)/2)), now
}

func (a *assignment) awaitsWrite(now time.Time) bool {
	return a.part.outside.behind() && now.Before(a.writeBy)
}

func (m *Machine) warnOfUnwritten(committed []*assignment) {
	if short := filter(committed, func(a *assignment) bool { return a.part.outside.behind() }); len(short) > 0 {
		m.log.Warn("the next owner will repeat records or retries: the last commit has no room for all, and the rest could not be stored",
			"partitions", labels(partsOf(short)), "error", m.states.failure())
	}
}

// Listed gives the series that the state topic had a moment ago. Those of our partitions that we do not point
// at are discarded after the next commit. That proves that no later owner wrote them, and that none can
// inherit a pointer to them.
func (m *Machine) Listed(now time.Time, series map[record.TopicPartition][]uint64) {
	m.states.listed = series
	m.Tick(now)
}

// findUnused needs that no write is in flight, whose series would be in use without our knowing it.
func (m *Machine) findUnused() {
	for name, series := range m.states.listed {
		a := m.owned[name]
		if a == nil {
			continue
		}
		inUse := a.part.outside.pointer.Series
		if a.unused = slices.DeleteFunc(slices.Clone(series), func(id uint64) bool { return id == inUse }); len(a.unused) > 0 {
			a.part.recommits++
		}
	}
	m.states.listed = nil
}

// discardUnused follows a commit that Kafka has confirmed.
func (m *Machine) discardUnused(sent map[*assignment]*sentCommit) {
	dead := map[record.TopicPartition][]uint64{}
	for a, s := range sent {
		if len(s.unused) > 0 {
			dead[s.part.Name], a.unused = s.unused, nil
		}
	}
	if len(dead) > 0 {
		m.host.DiscardSeries(dead)
	}
}
