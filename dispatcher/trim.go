package dispatcher

import (
	"github.com/pushka-sidecar/pushka/dispatcher/lanes"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Trim forgets records that wait in a partition's lanes, so that keep bytes are left of the healthy keys' and as
// many of the others'. giveUp is offered the end of each longer lane, and returns the offsets of the records that go. In a lane, no record
// that stays may follow one of those. It must neither block nor call back.
func (s *Scheduler) Trim(p *Partition, keep int64, giveUp func([]*record.Record) map[int64]bool) {
	var healthy []*lanes.Place[*entry]
	for r := range s.active() {
		if r.part == p && r.trouble == nil {
			healthy = append(healthy, &r.place)
		}
	}
	entries := p.lanes.Beyond(keep, healthy, (*entry).Footprint)
	if len(entries) == 0 {
		return
	}
	records := make([]*record.Record, len(entries))
	for i, r := range entries {
		records[i] = r.Record
	}
	gone := giveUp(records)
	for _, r := range entries {
		if gone[r.Offset] {
			delete(p.elsewhere, r.Offset)
			s.lanes.Leave(&r.place)
			s.forget(r)
		}
	}
}

// Trim is the Scheduler's.
func (d *Dispatcher) Trim(p *Partition, keep int64, giveUp func([]*record.Record) map[int64]bool) {
	d.step(func() { d.sched.Trim(p, keep, giveUp) })
}
