package sidecar

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
	"github.com/pushka-sidecar/pushka/sidecar/reader"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// delivery joins a partition's offsets to its reading and its lanes. It is the dispatcher's Ledger for it.
type delivery struct {
	*membership.Partition
	// source is nil if the partition is paused.
	source *reader.Partition
	lanes  *dispatcher.Partition
	faults *faults

	// end and retention are as of the last look. retention is nil until the first.
	end       atomic.Int64
	retention atomic.Pointer[retention]
	consumed  atomic.Uint64

	// mu guards the partition's fault, which must not outlast the reading.
	mu      sync.Mutex
	failing bool
}

func newDelivery(s *subscription, p *membership.Partition) *delivery {
	d := &delivery{Partition: p, faults: s.faults}
	d.lanes = s.dispatcher.Open(d)
	if !p.From.Paused {
		s.keeper.Keep(p, d.lanes)
		d.source = s.reader.Open(reader.Source{Name: p.Name, Topic: p.From.Topic, Offset: p.From.Base, LeaderEpoch: p.From.LeaderEpoch, Keep: p.Keep})
	}
	return d
}

func (d *delivery) Finished(r *record.Record) {
	d.Partition.Finished(r)
	d.source.Release(r.Footprint())
}

func (d *delivery) stopReading() {
	if d.source != nil {
		d.source.Close()
	}
	d.noteFault(nil)
}

// noteFault tells why the partition cannot be read, or with nil that it can.
func (d *delivery) noteFault(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failing && err == nil || err != nil && !d.source.Closed() {
		d.failing = err != nil
		d.faults.note("consume "+d.Name.String(), err)
	}
}

func (d *delivery) setEnd(offset int64) {
	d.end.Store(offset)
	if d.source != nil {
		d.source.SetEnd(offset)
	}
}

func (d *delivery) status(now time.Time) status.Partition {
	progress := d.Progress()
	end, oldest := max(d.end.Load(), progress.Next), record.Record{TimestampMs: progress.OldestTimestampMs}
	snapshot := status.Partition{
		Topic: d.Name.Topic, Partition: d.Name.Partition, Offset: progress.Base, End: end,
		Lag: end - progress.Base, Unfinished: max(end-progress.Base-progress.Done, 0),
		OldestAge: max(oldest.Age(now), 0), Consumed: d.consumed.Load(), Paused: d.From.Paused, Cursors: d.Cursors(),
	}
	if r := d.retention.Load(); r != nil {
		snapshot.First, snapshot.Retention = r.first, r.period
	}
	if d.source != nil {
		snapshot.BufferBytes, snapshot.Full = d.source.Bytes(), d.source.Full()
	}
	return snapshot
}

func nameOf(d *delivery) record.TopicPartition { return d.Name }
