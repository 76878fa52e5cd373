package promise

// checkHealing requires that a record with an undecided letter is finished in the end, unless it or an earlier
// record of its lane is one that the app never takes.
func checkHealing(r *replay) {
	for at, e := range r.events {
		if e.kind != settled {
			continue
		}
		excused := make([]bool, len(r.records))
		for _, inOrder := range r.inOrder {
			for _, i := range inOrder {
				rec, open := r.records[i], !r.finished(i, at)
				excused[i] = r.previous[i] != none && excused[r.previous[i]] || open && (rec.lasting || rec.stuck)
				if open && r.stored(i, at) && !excused[i] {
					r.violate("%v is still held at event %d, though the app has recovered", r.id(i), at)
				}
			}
		}
	}
}
