package membership

import (
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// A partition does not wait for long calls before it moves. This file is the old owner's part, and
// takeover.go the new owner's:
//
//  1. The old owner writes a report that lists the running records. If it may not, it waits for them after all.
//  2. Its last commit names those records, the report's slot, and the time at which it will abandon the calls.
//  3. The new owner holds back those records, and so their keys, and reads the report.
//  4. The old owner rewrites the report as the calls end. The new owner counts a finished record as its own
//     work, and delivers one that has failed, or of which it has no news when the time is up.
//
// Only the owner commits, so a report that is lost or late can cause a repeat, and never a skip.

const (
	// shortCall is how long a handover waits for calls.
	shortCall = 2 * time.Second
	// clockMargin allows for members whose clocks differ, and for the last report.
	clockMargin = 5 * time.Second
	reportEvery = 200 * time.Millisecond
	reportPause = time.Second
)

// Slot is where a report is kept. A partition has several, since its next owner may hand over long calls too.
type Slot struct {
	Partition record.TopicPartition
	Number    int
}

// lateCalls are those of a partition that has been handed over, or is about to be.
type lateCalls struct {
	part     *Partition
	handover offsets.Handover
	of       *assignment
	// announced says that the first report is stored, so that commits name it.
	announced bool
	// unnamed says that the last commit leaves some of the calls out.
	unnamed bool
	// deadline is when the calls are abandoned, and ended says that none is left.
	deadline time.Time
	ended    bool
	// stored is the report that Kafka has confirmed, and latest the one that it should have.
	stored, latest string
}

func (l *lateCalls) slot() Slot { return Slot{l.part.Name, l.handover.Slot} }

// reportWriter keeps one write in flight at most.
type reportWriter struct {
	late  []*lateCalls
	dueAt time.Time
	sent  map[*lateCalls]string
	// alone says that nobody could take our partitions over.
	alone bool
	// warned says that the log has told of a report that could not be written.
	warned bool
}

// Alone says whether the group has no other member. A member that stops then has no reason to hand over early.
func (m *Machine) Alone(now time.Time, alone bool) {
	m.reports.alone = alone
	m.Tick(now)
}

// HasLateCalls reports whether calls of released partitions are still under way, or yet to be reported.
func (m *Machine) HasLateCalls() bool { return len(m.reports.late) > 0 }

// offerHandover begins to hand over a partition whose calls have not ended.
func (m *Machine) offerHandover(now time.Time, a *assignment) {
	if a.goal != handOver || m.settings.WaitForCalls || m.reports.alone || now.Before(a.offerAt) ||
		slices.ContainsFunc(m.reports.late, func(l *lateCalls) bool { return l.of == a }) {
		return
	}
	a.offerAt = now.Add(reportPause)
	l := &lateCalls{part: a.part, of: a, deadline: a.deadline}
	l.handover = offsets.Handover{Slot: m.freeSlot(a.part), Until: a.deadline.Add(clockMargin).Unix(), Offsets: m.host.Running(a.part)}
	if len(l.handover.Offsets) > 0 {
		m.reports.late, m.reports.dueAt = append(m.reports.late, l), now
	}
}

// noteNamed notes whether a commit names a partition's late calls, itself or in what it points at.
func (m *Machine) noteNamed(a *assignment, commit kafkaclient.Commit) {
	for _, l := range m.reports.late {
		if l.of != a || !l.announced {
			continue
		}
		stored, _ := offsets.Decode(commit.Offset, commit.Metadata)
		pointsAtAll := stored.Outside.Set() && !a.part.outside.behind()
		l.unnamed = !pointsAtAll &&
			slices.ContainsFunc(l.handover.Offsets, func(offset int64) bool { return !stored.RunsElsewhere(offset) && !l.part.finished(offset) })
	}
}

// withdrawUnnamed has a partition wait for its calls again if no commit is going to name them all.
func (m *Machine) withdrawUnnamed(now time.Time) {
	m.reports.late = slices.DeleteFunc(m.reports.late, func(l *lateCalls) bool {
		a := l.of
		if !l.unnamed || l.ended || a.goal != handOver || m.owned[a.part.Name] != a {
			return false
		}
		if pointerFollows := !a.part.outside.behind() && a.part.changed(); pointerFollows || a.awaitsWrite(now) {
			return false
		}
		l.part.takeOver(l.handover.Offsets)
		a.drained, a.deadline = false, l.deadline
		return true
	})
}

// freeSlot returns the lowest that neither an earlier owner nor we still report in.
func (m *Machine) freeSlot(p *Partition) int {
	taken := map[Slot]bool{}
	for _, h := range p.handovers() {
		taken[Slot{p.Name, h.Slot}] = true
	}
	for _, l := range m.reports.late {
		taken[l.slot()] = true
	}
	number := 0
	for taken[Slot{p.Name, number}] {
		number++
	}
	return number
}

// writeReports follows the late calls, and sends the reports that have changed.
func (m *Machine) writeReports(now time.Time) {
	w := &m.reports
	if now.Before(w.dueAt) || len(w.late) == 0 {
		return
	}
	w.dueAt = now.Add(reportEvery)
	w.late = slices.DeleteFunc(w.late, func(l *lateCalls) bool {
		if !l.announced && (l.of.drained || l.of.goal != handOver) {
			// The calls have ended, or the partition was lost, before any commit named the report.
			return true
		}
		m.follow(now, l)
		return l.ended && (l.stored == l.latest || now.Unix() >= l.handover.Until)
	})
	if w.sent != nil {
		return
	}
	sent, reports := map[*lateCalls]string{}, map[Slot]string{}
	for _, l := range w.late {
		if l.stored != l.latest {
			sent[l], reports[l.slot()] = l.latest, l.latest
		}
	}
	if len(sent) > 0 {
		w.sent = sent
		m.host.WriteReports(reports)
	}
}

// follow brings a report up to date.
func (m *Machine) follow(now time.Time, l *lateCalls) {
	if l.ended {
		return
	}
	// A record that is finished between these two looks is in the first, and is reported next time.
	report := offsets.Report{Until: l.handover.Until, Running: m.host.Running(l.part)}
	if l.announced && (len(report.Running) == 0 || !now.Before(l.deadline)) {
		if len(report.Running) > 0 {
			m.warnOfTimeout([]*Partition{l.part})
		}
		m.host.End([]*Partition{l.part})
		l.ended, report.Running = true, nil
	}
	for _, offset := range l.handover.Offsets {
		if _, running := slices.BinarySearch(report.Running, offset); !running && l.part.finished(offset) {
			report.Finished = append(report.Finished, offset)
		}
	}
	l.latest = report.Encode()
}

// ReportsWritten gives the outcome of a Host's WriteReports.
func (m *Machine) ReportsWritten(now time.Time, err error) {
	w := &m.reports
	sent := w.sent
	w.sent = nil
	if err != nil {
		w.dueAt = now.Add(reportPause)
		if !w.warned {
			m.log.Warn("cannot report on long calls; a handover waits for them meanwhile", "error", err)
		}
		w.warned = true
		return
	}
	w.warned = false
	for _, l := range w.late {
		report, written := sent[l]
		if !written {
			continue
		}
		l.stored = report
		if a := l.of; !l.announced && !a.drained && a.goal == handOver {
			l.part.handOver(l.handover)
			l.announced, a.drained = true, true
			m.beginLastCommit(now, a)
		}
	}
	m.Tick(now)
}
