package offsets

// Unfinished counts the unfinished records of any key that are held below an offset. all says that no record of this
// key is still to be read there.
func (t *Tracker) Unfinished(key []byte, below int64) (held int, all bool) {
	for _, e := range t.held {
		if !e.done && e.offset < below {
			held++
		}
	}
	c := t.cursors[fingerprint(key)]
	return held, t.next >= below && (c == nil || c.from >= below)
}
