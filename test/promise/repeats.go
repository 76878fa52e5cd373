package promise

import "slices"

// checkNoRepeats requires that a finished record is delivered again only if no commit covers it and there
// is a reason why none could: a crash, a lost partition, a broken connection, or metadata that was full.
func checkNoRepeats(r *replay) {
	// lastFinish has for each record the event that finished its latest delivery, or none.
	lastFinish := filled(len(r.records), none)
	latest := make([]Commit, len(r.partitions))
	cutAt := map[Owner]int{}
	for at, e := range r.events {
		switch {
		case e.kind == disconnected:
			cutAt[e.owner] = at
		case e.kind == committed:
			latest[r.commits[e.subject].partition] = r.commits[e.subject].Commit
		case e.finishes():
			lastFinish[e.subject] = at
		case e.kind == delivered && lastFinish[e.subject] != none && !r.absent(e.owner, at, at):
			rec, finish := r.records[e.subject], lastFinish[e.subject]
			c, finisher := latest[rec.partition], r.events[finish].owner
			// A commit covers a held record before the app has had it.
			if !rec.held && (rec.offset < c.Offset || slices.Contains(c.Marks, rec.offset) && !c.excepts(rec)) {
				r.violate("event %d delivers %v again, though a commit covers it", at, r.id(e.subject))
			} else if !r.absent(finisher, finish, at) && cutAt[finisher] <= finish && !c.Partial {
				r.violate("event %d delivers %v again, though event %d finished it and nothing crashed", at, r.id(e.subject), finish)
			}
			lastFinish[e.subject] = none
		}
	}
}
