package offsets

// Entry is something that another part of Pushka keeps with a partition's commits. Both strings may hold any bytes.
type Entry struct{ Key, Value string }

// SetEntries replaces the entries. They must be ascending by key, and never be changed afterwards.
func (t *Tracker) SetEntries(entries []Entry) {
	t.inherited.Entries, t.inherited.EntriesOutdated = entries, false
	t.version++
}

// StoresEntries reports whether a commit of s, with limit characters of metadata, has the current entries or points at them.
func (s State) StoresEntries(limit int) bool {
	return !s.EntriesOutdated && s.EntriesFit(limit) || s.Outside.Entries == CurrentEntries && s.pointerSection(limit).bits > 0
}

// EntriesFit reports whether the entries take at most a third of limit characters. A commit has all or none.
func (s State) EntriesFit(limit int) bool {
	room := bitsIn(limit) / 3
	for _, e := range s.Entries {
		room -= textBits(e.Key) + textBits(e.Value)
		if room < 0 {
			return false
		}
	}
	return true
}

// entriesSection is empty if there are no entries, and that is known.
func (s State) entriesSection(limit int) (w bitWriter) {
	if !s.EntriesFit(limit) {
		s.Entries, s.EntriesOutdated = nil, true
	}
	if len(s.Entries) > 0 || s.EntriesOutdated {
		w.flag(s.EntriesOutdated)
		w.entries(s.Entries)
	}
	return w
}

func (w *bitWriter) entries(entries []Entry) {
	w.numbers(int64(len(entries)))
	for _, e := range entries {
		w.text(e.Key)
		w.text(e.Value)
	}
}

func (r *bitReader) entries() (entries []Entry) {
	for range r.number(int64(len(r.data)) * 8) {
		if entries = append(entries, Entry{r.text(), r.text()}); r.failed {
			return nil
		}
	}
	return entries
}

func textBits(text string) int { return numberBits(int64(len(text))) + 8*len(text) }

func (w *bitWriter) text(text string) {
	w.numbers(int64(len(text)))
	for _, b := range []byte(text) {
		w.fixed(uint64(b), 8)
	}
}

func (r *bitReader) text() string {
	text := make([]byte, r.number(int64(len(r.data)-r.at/8)))
	for i := range text {
		text[i] = byte(r.fixed(8))
	}
	return string(text)
}

// End is the offset from which s covers no record.
func (s State) End() int64 { return s.end() }
