package membership

import (
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

const (
	readReportsEvery = 250 * time.Millisecond
	// A report that cannot be read is waited for this long after its calls are over.
	reportPatience = time.Minute
)

// reportReader keeps one reading of the reports in flight at most.
type reportReader struct {
	dueAt time.Time
	// askedAt is zero unless a reading is in flight.
	askedAt time.Time
	asked   []*Partition
}

func (m *Machine) readReports(now time.Time) {
	r := &m.awaited
	if !r.askedAt.IsZero() || now.Before(r.dueAt) {
		return
	}
	r.dueAt, r.asked = now.Add(readReportsEvery), nil
	var slots []Slot
	for _, a := range m.owned {
		if a.goal != keepRunning || a.part.From.Paused || len(a.part.From.Handovers) == 0 {
			continue
		}
		r.asked = append(r.asked, a.part)
		for _, h := range a.part.handovers() {
			slots = append(slots, Slot{a.part.Name, h.Slot})
		}
	}
	if len(slots) > 0 {
		r.askedAt = now
		m.host.ReadReports(slots)
	}
}

// ReportsRead gives what is stored in the slots of a Host's ReadReports.
func (m *Machine) ReportsRead(now time.Time, stored map[Slot]string, err error) {
	r := &m.awaited
	askedAt := r.askedAt
	r.askedAt = time.Time{}
	if err != nil {
		m.log.Debug("reading the reports on calls that run elsewhere", "error", err)
		askedAt = askedAt.Add(-reportPatience)
	}
	for _, p := range r.asked {
		if a := m.owned[p.Name]; a == nil || a.part != p || a.goal != keepRunning {
			continue
		}
		for _, h := range p.handovers() {
			m.settle(p, h, stored[Slot{p.Name, h.Slot}], askedAt.Unix() >= h.Until)
		}
	}
	m.Tick(now)
}

// settle acts on the records of a handover that no longer run elsewhere. One that has not reached the
// dispatcher yet stays in the handover, and is settled after a later reading.
func (m *Machine) settle(p *Partition, h offsets.Handover, stored string, overdue bool) {
	report, ok := offsets.DecodeReport(stored)
	if !ok || report.Until != h.Until {
		report = offsets.Report{Running: h.Offsets}
	}
	ended, unreported := map[int64]bool{}, map[int64]bool{}
	for _, offset := range h.Offsets {
		_, running := slices.BinarySearch(report.Running, offset)
		if !running || overdue {
			_, ended[offset] = slices.BinarySearch(report.Finished, offset)
			unreported[offset] = running
		}
	}
	if len(ended) == 0 {
		return
	}
	settled := m.host.Settle(p, ended)
	if len(settled) > 0 {
		p.takeOver(settled)
	}
	if slices.ContainsFunc(settled, func(offset int64) bool { return unreported[offset] }) {
		m.log.Warn("the last owner never told how its long calls ended; they will be repeated", "partition", p.Name.String())
	}
}
