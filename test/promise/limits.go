package promise

// checkNoFlood requires that a dead letter is for a record that was blamed, but for a trickle in an outage.
func checkNoFlood(r *replay) {
	type facts struct{ dead, blamed, inOutage bool }
	all := make([]facts, len(r.records))
	for _, e := range r.events {
		if e.kind == deadLettered {
			all[e.subject].dead = true
		}
		if e.kind == answered {
			f := &all[e.subject]
			f.blamed = f.blamed || e.outcome == Failed || e.outcome == TimedOut
			f.inOutage = f.inOutage || e.outcome == Outage
		}
	}
	trickle := 0
	for i, f := range all {
		switch rec := r.records[i]; {
		case !f.dead && !rec.foundDead, f.blamed, rec.bad:
		case f.inOutage:
			trickle++
		default:
			r.violate("%v is a dead letter, though the app never failed it", r.id(int32(i)))
		}
	}
	if trickle > r.rules.Trickle {
		r.violate("an outage caused %d dead letters, and at most %d are a trickle", trickle, r.rules.Trickle)
	}
}

// checkBoundedMemory requires that no sidecar held more than the rules allow.
func checkBoundedMemory(r *replay) {
	if r.rules.MaxBytes > 0 && r.peakBytes > r.rules.MaxBytes {
		r.violate("a sidecar held %d bytes, and the bound is %d", r.peakBytes, r.rules.MaxBytes)
	}
}
