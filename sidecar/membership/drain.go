package membership

import (
	"slices"
	"time"
)

const (
	// drainCheck is how often draining partitions are looked at.
	drainCheck = 10 * time.Millisecond
	// A lost partition's calls get this long, so that their acks count if it comes back.
	lostWait = 2 * time.Second
	// The commit that ends a drain gets what is left of drain_timeout, within these bounds.
	shortestLastCommit = 2 * time.Second
	longestLastCommit  = 45 * time.Second
)

// drain starts nothing new on partitions, and notes what is to follow once their calls have ended.
func (m *Machine) drain(now time.Time, assignments []*assignment, why goal) {
	running := filter(assignments, func(a *assignment) bool { return a.goal == keepRunning })
	if len(running) > 0 {
		m.host.Stop(partsOf(running))
		m.draining = append(m.draining, running...)
	}
	for _, a := range running {
		a.deadline, a.offerAt = now.Add(m.settings.DrainTimeout), now.Add(shortCall)
	}
	for _, a := range assignments {
		if a.goal >= why {
			continue
		}
		a.goal = why
		if why == drop && a.deadline.Sub(now) > lostWait {
			a.deadline = now.Add(lostWait)
		} else if why == handOver && a.drained {
			m.beginLastCommit(now, a)
		}
	}
}

// endDrains ends the partitions whose calls have ended, or have had their time.
func (m *Machine) endDrains(now time.Time) {
	var ended, timedOut []*assignment
	for _, a := range m.draining {
		if a.drained {
			continue
		}
		idle := m.host.Idle(a.part)
		if !idle && now.Before(a.deadline) {
			m.offerHandover(now, a)
			continue
		}
		a.drained, ended = true, append(ended, a)
		if !idle && a.goal != drop {
			timedOut = append(timedOut, a)
		}
		switch a.goal {
		case handOver:
			m.beginLastCommit(now, a)
		case startAgain:
			m.requests.dueAt = now
		default:
		}
	}
	if len(ended) > 0 {
		m.host.End(partsOf(ended))
	}
	if len(timedOut) > 0 {
		m.warnOfTimeout(partsOf(timedOut))
	}
}

func (m *Machine) warnOfTimeout(parts []*Partition) {
	m.log.Warn("the drain timed out, and abandoned the calls and dead letters under way; they will be repeated",
		"partitions", labels(parts), "drain_timeout", m.settings.DrainTimeout.String())
}

func (m *Machine) beginLastCommit(now time.Time, a *assignment) {
	a.deadline = now.Add(min(max(a.deadline.Sub(now), shortestLastCommit), longestLastCommit))
	m.commits.dueAt = now
	m.beginLastWrite(now, a)
}

// releaseDrained gives up the partitions that need no further commit, or cannot have one.
func (m *Machine) releaseDrained(now time.Time) {
	var committed, failed, lost []*assignment
	for _, a := range m.draining {
		switch {
		case !a.drained || a.goal == startAgain:
		case a.goal == drop:
			lost = append(lost, a)
		// A commit in flight is waited for, since it could land after the next owner's.
		case !a.part.changed() && m.commits.sent[a] == nil && !a.awaitsWrite(now):
			committed = append(committed, a)
		case !now.Before(a.deadline):
			failed = append(failed, a)
		}
	}
	for _, a := range slices.Concat(failed, lost) {
		m.uncommitted[a.part.Name] = memory{a.part.exactPosition(), a.ours}
	}
	m.release(slices.Concat(committed, failed, lost))
	m.warnOfUnwritten(committed)
	if len(failed) > 0 {
		m.log.Warn("the last commit failed: what was acked since the one before will be repeated, unless the partitions come back",
			"partitions", labels(partsOf(failed)), "error", m.commits.failure())
	}
	if revoked := slices.Concat(committed, failed); len(revoked) > 0 {
		m.log.Info("partitions revoked", "partitions", labels(partsOf(revoked)), "owned", len(m.owned))
	}
	if len(lost) > 0 {
		m.log.Warn("partitions lost: what was acked since the last commit will be repeated, unless they come back",
			"partitions", labels(partsOf(lost)))
	}
}

func (m *Machine) release(assignments []*assignment) {
	if len(assignments) == 0 {
		return
	}
	for _, a := range assignments {
		delete(m.owned, a.part.Name)
	}
	for _, l := range m.reports.late {
		if l.announced && slices.Contains(assignments, l.of) {
			m.log.Info("the partition moves while its long calls go on", "partition", l.part.Name.String(), "records", len(l.handover.Offsets))
		}
	}
	m.draining = slices.DeleteFunc(m.draining, func(a *assignment) bool { return m.owned[a.part.Name] != a })
	m.host.Released(partsOf(assignments))
}
