package promise

import (
	"math"
	"slices"
)

// An absence is a stretch of the history, by the indexes of events, in which an owner may have been without its
// partitions and not known it.
type absence struct {
	from, to int
	crashed  bool
}

// Lost notes that owner crashed, or lost its partitions for good with no handover. What it finished since the last
// commit may be repeated, and its calls, even later ones, may run beside those of the next owner.
func (h *History) Lost(owner Owner) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.absences[owner] = append(h.absences[owner], absence{from: len(h.events), to: math.MaxInt, crashed: true})
}

// Dropped is Lost for an owner that may come back: the broker ended its session at some time after this moment.
func (h *History) Dropped(owner Owner, after Moment) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.absences[owner] = append(h.absences[owner], absence{from: int(after), to: math.MaxInt})
}

// Rejoined notes that the broker has a new session for owner. What it does from now on has no excuse.
func (h *History) Rejoined(owner Owner) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, a := range h.absences[owner] {
		if !a.crashed {
			h.absences[owner][i].to = min(a.to, len(h.events))
		}
	}
}

// absent says whether an owner may have been without its partitions at any time from one event to another.
func (h *History) absent(owner Owner, first, last int) bool {
	return slices.ContainsFunc(h.absences[owner], func(a absence) bool { return a.from <= last && a.to > first })
}
