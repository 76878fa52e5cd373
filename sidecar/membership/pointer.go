package membership

import (
	"slices"

	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// outside is what the state topic has of a partition. It is replaced whole when the partition moves, so that a
// write in flight has no effect. Its versions are the tracker's, plus one.
type outside struct {
	// pointer names a state with the entries in recorded, whose version is written. series is what the next write follows.
	pointer  offsets.Pointer
	recorded []offsets.Entry
	written  uint64
	series   offsets.Series
	// needed says that the last commit had no room for all. latest is then the state that the topic should have,
	// and wanted its version.
	needed bool
	latest offsets.State
	wanted uint64
	// inline is the last list of entries that a commit had room for, and inlineAt its version. Commits carry it
	// until the topic has a later one.
	inline   []offsets.Entry
	inlineAt uint64
}

// outsideOf goes on from a commit that has been completed.
func outsideOf(from offsets.State) *outside {
	if from.Outside.Entries == offsets.InlineEntries {
		return &outside{pointer: from.Outside, inline: from.Entries, inlineAt: 1}
	}
	return &outside{pointer: from.Outside, recorded: from.Entries}
}

// again returns o for a partition that starts again. If that has moved, only the entries still apply.
func (o *outside) again(moved bool) *outside {
	next := &outside{pointer: o.pointer, recorded: o.recorded}
	next.pointer.OnlyEntries = o.pointer.OnlyEntries || moved
	if o.inlineAt > o.written {
		next.inline, next.inlineAt = o.inline, 1
	}
	return next
}

// resumed returns o, which is inherited from the group's commit, for a position that we remember with another
// pointer. That one is of no use, since an owner in between may have discarded records that no commit pointed at.
func (o *outside) resumed(remembered offsets.Pointer) *outside {
	return o.again(remembered.Series != o.pointer.Series || remembered.OnlyEntries)
}

func (o *outside) behind() bool { return o.needed && o.written != o.wanted }

// confirmed returns o after a commit has been stored. Only then is a pointer given up, since the broker may
// refuse a commit as too large.
func (o *outside) confirmed() *outside {
	if o.needed {
		return o
	}
	return &outside{inline: o.inline, inlineAt: o.inlineAt}
}

// point returns s, which is to be committed, with its pointer and the entries that go with that.
func (o *outside) point(s offsets.State, limit int) offsets.State {
	s.Outside = o.pointer
	s.Outside.Entries = offsets.InlineEntries
	switch {
	case s.EntriesFit(limit):
		o.inline, o.inlineAt = s.Entries, o.wanted
	case o.inlineAt > o.written:
		s.Entries, s.EntriesOutdated = o.inline, true
	case !s.EntriesOutdated && slices.Equal(s.Entries, o.recorded):
		s.Outside.Entries = offsets.CurrentEntries
	default:
		s.Outside.Entries = offsets.EarlierEntries
	}
	return s
}

// pointOutside returns s as it is to be committed, and notes what is to be written if the commit cannot hold exact.
func (p *Partition) pointOutside(s, exact offsets.State, version uint64, limit int) offsets.State {
	o := p.outside
	if o.needed = !s.Holds(exact, limit); !o.needed {
		o.inline, o.inlineAt, s.Outside = s.Entries, version, offsets.Pointer{}
		return s
	}
	o.latest, o.wanted = exact, version
	return o.point(s, limit)
}

// followTracker gives up the marks in the state topic when the tracker has given up its own. It needs p.mu.
func (p *Partition) followTracker() {
	if p.tracker.Forgot() && !p.forgot {
		p.outside, p.forgot = p.outside.again(true), true
	}
}
