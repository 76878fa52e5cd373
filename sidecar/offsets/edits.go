package offsets

// edit is a step from one list to the next: so many items stay, then so many go, then so many new ones come.
// What follows the last step stays.
type edit struct{ kept, dropped, added int64 }

// writeEdits writes the steps between two lists that are ascending by order, and returns the new items.
func writeEdits[T comparable](w *bitWriter, from, to []T, order func(a, b T) int) (added []T) {
	var edits []edit
	for len(from)+len(to) > 0 {
		var e edit
		same := func() bool { return len(from) > 0 && len(to) > 0 && from[0] == to[0] }
		for ; same(); from, to = from[1:], to[1:] {
			e.kept++
		}
		for len(from)+len(to) > 0 && !same() {
			if len(to) == 0 || len(from) > 0 && order(from[0], to[0]) <= 0 {
				e.dropped, from = e.dropped+1, from[1:]
			} else {
				e.added, added, to = e.added+1, append(added, to[0]), to[1:]
			}
		}
		if e.dropped+e.added > 0 {
			edits = append(edits, e)
		}
	}
	w.numbers(int64(len(edits)))
	for _, e := range edits {
		w.numbers(e.kept, e.dropped, e.added)
	}
	return added
}

func (r *bitReader) edits() (edits []edit) {
	for range r.number(int64(len(r.data)) * 8) {
		if edits = append(edits, edit{r.number(maxNumber), r.number(maxNumber), r.number(maxNumber)}); r.failed {
			return nil
		}
	}
	return edits
}

// applyEdits makes r fail unless the steps fit the list, and use up the new items.
func applyEdits[T any](r *bitReader, from []T, edits []edit, added []T) []T {
	if len(edits)+len(added) == 0 {
		return from
	}
	to := make([]T, 0, len(from)+len(added))
	for _, e := range edits {
		if e.kept+e.dropped > int64(len(from)) || e.added > int64(len(added)) {
			r.failed = true
			return nil
		}
		to = append(append(to, from[:e.kept]...), added[:e.added]...)
		from, added = from[e.kept+e.dropped:], added[e.added:]
	}
	r.failed = r.failed || len(added) > 0
	return append(to, from...)
}
