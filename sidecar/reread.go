package sidecar

import (
	"context"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/sleep"
	"github.com/pushka-sidecar/pushka/sidecar/reader"
)

// A key whose waiting records fill its partition's share of the buffer gives most of them up, and keeps a cursor. The
// first read then goes on for the other keys, and a second read brings the key its records as it needs them.
const (
	// A partition that stays full for this long has keys that are slow, and not just many records.
	stalledAfter = 250 * time.Millisecond
	// Keys with cursors hold this part of their partition's share.
	cursorPart = 4
	// cursorCheck is how often the cursors are looked at while nothing is read for them.
	cursorCheck = 5 * time.Millisecond
	// The second read's client is released after this long without a cursor.
	rereadLinger = 10 * time.Second
	// longestYield bounds the second read's wait for an app that has enough to do.
	longestYield = 100 * time.Millisecond
)

// usesCursors reports whether a lane is a Kafka key, which is what a cursor names. Under keep_latest no lane is long.
func (s *subscription) usesCursors() bool {
	return s.cfg.Ordering == config.OrderKey && s.cfg.OrderingKey == "" && !s.cfg.KeepLatest
}

// readOn moves the first read past what keeps it from other keys' records: what earlier owners finished, and slow keys.
// Every record that it has brought must be in its lane.
func (s *subscription) readOn(read []batch) {
	for _, b := range read {
		if offset, epoch, ok := b.to.Jump(s.usesCursors()); ok {
			b.to.source.SkipTo(offset, epoch)
			s.noteCursors()
		}
	}
	for _, source := range s.reader.Stalled(stalledAfter) {
		// No other key would gain while there is no app.
		if d := s.deliveryOf(source); d != nil && s.usesCursors() && s.dispatcher.Pulse().Health != dispatcher.Down {
			before := d.Cursors()
			s.dispatcher.Trim(d.lanes, source.Share()/cursorPart, d.giveUp)
			if s.noteCursors(); before == 0 && d.Cursors() > 0 {
				s.log.Info("slow keys fill the buffer, so their waiting records are left in the log and read again",
					"partition", d.Name.String(), "keys", d.Cursors())
			}
		}
	}
}

func (s *subscription) noteCursors() {
	select {
	case s.newCursors <- struct{}{}:
	default:
	}
}

func (d *delivery) giveUp(records []*record.Record) map[int64]bool {
	gone := d.GiveUp(records)
	for _, r := range records {
		if gone[r.Offset] {
			d.source.Release(r.Footprint())
		}
	}
	return gone
}

// rereader makes the second reads of a subscription's partitions.
type rereader struct {
	*subscription
	reader *reader.Reader
	reads  map[*delivery]*secondRead
}

type secondRead struct {
	// source is nil while no key needs records.
	source *reader.Partition
	// footprint is the mean of the latest records.
	footprint int64
	// expired says that retention has been reported, so that the same records are not counted again as missing.
	expired bool
}

// reread serves the cursors until ctx ends. It has no client, and does nothing, while there are none.
func (s *subscription) reread(ctx context.Context) {
	for {
		select {
		case <-s.newCursors:
		case <-ctx.Done():
			return
		}
		r := &rereader{subscription: s, reader: reader.New(s.cluster, s.buffer), reads: map[*delivery]*secondRead{}}
		for usedAt := time.Now(); ctx.Err() == nil && time.Since(usedAt) < rereadLinger; {
			if r.place() {
				r.read(ctx)
			} else {
				sleep.For(ctx, cursorCheck)
			}
			if len(r.reads) > 0 {
				usedAt = time.Now()
			}
		}
		r.reader.Close()
	}
}

// place starts, moves and stops the second reads, and reports whether any is running.
func (r *rereader) place() (running bool) {
	select {
	case <-r.newCursors:
		r.findCursors()
	default:
		if len(r.reads) == 0 {
			r.findCursors()
		}
	}
	for d, read := range r.reads {
		if d.source.Closed() || d.Cursors() == 0 {
			read.stop()
			delete(r.reads, d)
			continue
		}
		share := d.source.Share()
		plan := d.PlanReread(time.Now(), int(share/cursorPart/read.footprint), d.source.Bytes() >= share)
		if plan.Missing > 0 && !read.expired {
			r.expired.Add(uint64(plan.Missing))
			r.log.Warn("records that waited behind their key were removed from the log, as compaction does; going on with what is left",
				"partition", d.Name.String(), "records", plan.Missing)
		}
		if plan.Restart || !plan.Running {
			read.stop()
		}
		if plan.Restart && plan.Running {
			read.source = r.reader.Open(reader.Source{Name: d.Name, Topic: d.From.Topic, Offset: plan.From, LeaderEpoch: -1, Keep: d.Wants})
			read.source.SetEnd(d.end.Load())
		}
		running = running || plan.Running
	}
	return running
}

func (r *rereader) findCursors() {
	// Until it has seen some, it takes the records to be of this size.
	const guess = 4 << 10
	for _, d := range r.owner.owned() {
		if d.Cursors() > 0 && r.reads[d] == nil {
			r.reads[d] = &secondRead{footprint: guess}
		}
	}
}

func (s *secondRead) stop() {
	if s.source != nil {
		s.source.Close()
		s.source = nil
	}
}

// read brings the cursors' next records to their lanes.
func (r *rereader) read(ctx context.Context) {
	var batches []batch
	records := 0
	for _, c := range r.fetch(ctx, r.reader) {
		d := r.owner.delivery(c.Partition.Name())
		read := r.reads[d]
		bytes := footprint(c.Records)
		c.Partition.Release(bytes)
		if read == nil || read.source != c.Partition || d.source.Closed() || !r.trust(ctx, d, c) {
			continue
		}
		read.expired = read.expired || c.Expired > 0
		if len(c.Records) > 0 {
			read.footprint = (read.footprint + bytes/int64(len(c.Records))) / 2
		}
		taken := d.Refill(c.Records, c.LeaderEpoch, c.Next)
		// Both reads share the partition's part of the budget.
		d.source.Release(-footprint(taken))
		batches, records = append(batches, batch{d, taken}), records+len(taken)
	}
	if r.deliver(ctx, batches) && records > 0 {
		r.yield(ctx, records)
	}
}

// yield waits while the app has enough to do, but only until it has acked as many records as were just added. So the
// keys with cursors get their part of a busy app, and drain while the second read goes on.
func (r *rereader) yield(ctx context.Context, records int) {
	acked, until := r.dispatcher.Pulse().Acked+uint64(records), time.Now().Add(longestYield) //nolint:gosec // A count.
	for !r.dispatcher.Hungry() && r.dispatcher.Pulse().Acked < acked && time.Now().Before(until) {
		sleep.For(ctx, time.Millisecond)
	}
}
