package promise

// checkNothingLost requires that no commit covers an unfinished record, and that in the end all are finished.
func checkNothingLost(r *replay) {
	// checked counts each partition's records that an earlier commit covered.
	checked := make([]int, len(r.partitions))
	for at, e := range r.events {
		if e.kind == committed {
			r.checkCommit(at, r.commits[e.subject], checked)
		}
		if e.kind != settled {
			continue
		}
		// Beside a stuck record, what is overdue is checkIsolation's finding.
		if overdue, troubled := r.overdue(at); !troubled {
			for _, i := range overdue {
				r.violate("%v was never finished", r.id(i))
			}
		}
	}
}

func (r *replay) checkCommit(at int, c commit, checked []int) {
	for _, i := range r.inOrder[c.partition][checked[c.partition]:] {
		if r.records[i].offset >= c.Offset {
			break
		}
		checked[c.partition]++
		if !r.stored(i, at) {
			r.violate("event %d commits offset %d, but %v is not finished", at, c.Offset, r.id(i))
		}
	}
	for _, offset := range c.Marks {
		// A mark may cover a gap in the log.
		i, ok := r.partitions[c.partition].records[offset]
		if ok && r.records[i].producedAt != none && !c.excepts(r.records[i]) && !r.stored(i, at) {
			r.violate("event %d commits a mark for %v, which is not finished", at, r.id(i))
		}
	}
}

// checkIsolation requires that stuck records hold up only their own lanes, or a partition that they fill.
func checkIsolation(r *replay) {
	for at, e := range r.events {
		if e.kind != settled {
			continue
		}
		if overdue, troubled := r.overdue(at); troubled {
			for _, i := range overdue {
				r.violate("%v is not finished at event %d, though nothing in its lane is stuck", r.id(i), at)
			}
		}
	}
}
