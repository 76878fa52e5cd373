package membership

import (
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// SetEntries replaces the entries that commits carry. They must be ascending by key, and never be changed afterwards.
func (p *Partition) SetEntries(entries []offsets.Entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tracker.SetEntries(entries)
	p.entriesSetAt = p.tracker.Version() + 1
}

// EntriesStored reports whether Kafka has confirmed a commit, made since the last SetEntries, that has the entries
// or points at them. No later commit goes back to an earlier list.
func (p *Partition) EntriesStored() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.entriesStoredAt >= max(p.entriesSetAt, 1)
}

func (p *Partition) storedEntries(version uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.entriesStoredAt = max(p.entriesStoredAt, version)
}
