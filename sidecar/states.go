package sidecar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/start"
	"github.com/pushka-sidecar/pushka/sidecar/statetopic"
)

const (
	// readStatesTimeout is how long newly assigned partitions wait for the state topic.
	readStatesTimeout = 15 * time.Second
	// writeStatesTimeout is a little more than the producer's own bound.
	writeStatesTimeout = 25 * time.Second
	// The state topic is first swept soon after its first use, so that short-lived processes do it too.
	sweepCheck, sweepEvery = 2 * time.Second, 30 * time.Second
)

// states is a subscription's side of the state topic.
type states struct {
	writer *statetopic.Writer
	index  *statetopic.Index
	// used says that the topic may have records of our partitions.
	used atomic.Bool
	// sweptAt is used only by sweep.
	sweptAt time.Time
}

func newStates(s *subscription) *states {
	writer := statetopic.NewWriter(s.cluster, s.cfg.Group, s.log)
	return &states{writer: writer, index: statetopic.NewIndex(writer)}
}

// completeStarts takes in what the commits of newly assigned partitions point at. It returns those that must wait.
//
// A partition can do without its marks, at the cost of repeats. Without its entries it could break a key's order,
// so it goes on only if they are gone for good.
func (m *member) completeStarts(starts start.Starts, gained []record.TopicPartition) map[record.TopicPartition]error {
	hasEntries := map[record.TopicPartition]bool{}
	for _, name := range gained {
		if p := starts[name].Stored.Outside; p.Set() {
			hasEntries[name] = p.Entries != offsets.InlineEntries
			m.states.used.Store(true)
		}
	}
	ctx, cancel := context.WithTimeout(m.life, readStatesTimeout)
	defer cancel()
	waiting := map[record.TopicPartition]error{}
	for name, err := range starts.Complete(ctx, m.cluster, m.cfg.Group, gained) {
		switch {
		case m.life.Err() != nil:
		case !hasEntries[name]:
			m.log.Warn("cannot read what the commit had no room for, so finished records may be repeated", "partition", name.String(), "error", err)
		case errors.Is(err, statetopic.ErrUnread):
			waiting[name] = err
		default:
			m.log.Error("what the commit had no room for is lost, so held keys go on and finished records may be repeated", "partition", name.String(), "error", err)
		}
	}
	return waiting
}

// unstarted is an assigned partition that waits for the state topic. Each assignment has its own.
type unstarted struct{ err error }

// startWaiting tries again to start the partitions that wait for the state topic.
func (m *member) startWaiting(ctx context.Context) {
	m.assigning.Lock()
	asked := maps.Clone(m.unstarted)
	m.assigning.Unlock()
	if len(asked) == 0 {
		return
	}
	names := slices.Collect(maps.Keys(asked))
	starts, err := m.tryLocate(ctx, names)
	if err != nil {
		m.log.Debug("reading the group's offsets", "error", err)
		return
	}
	waiting := m.completeStarts(starts, names)
	m.assigning.Lock()
	defer m.assigning.Unlock()
	// Another member may have had a partition meanwhile.
	m.start(slices.DeleteFunc(names, func(name record.TopicPartition) bool { return m.unstarted[name] != asked[name] }), starts, waiting)
}

// setUnstarted notes which of these partitions wait for the state topic. It needs m.assigning.
func (m *member) setUnstarted(names []record.TopicPartition, waiting map[record.TopicPartition]error) {
	for _, name := range names {
		if delete(m.unstarted, name); waiting[name] != nil {
			m.unstarted[name] = &unstarted{waiting[name]}
		}
	}
	var fault error
	for name, u := range m.unstarted {
		fault = fmt.Errorf("%s waits: %w", name, u.err)
	}
	m.faults.note("start partitions with held keys", fault)
}

func (o *owner) WriteStates(updates map[record.TopicPartition]statetopic.Update) {
	go func() {
		ctx, cancel := context.WithTimeout(o.life, writeStatesTimeout)
		defer cancel()
		written, err := o.states.writer.Write(ctx, updates)
		if err == nil {
			o.states.used.Store(true)
		}
		if o.life.Err() == nil {
			o.step(func(m *membership.Machine, now time.Time) { m.StatesWritten(now, written, err) })
		}
	}()
}

// sweep tells the machine which series the topic has, for as long as some are of our partitions.
func (o *owner) sweep(ctx context.Context) {
	s := o.states
	if time.Since(s.sweptAt) < sweepEvery || !s.used.Swap(false) {
		return
	}
	s.sweptAt = time.Now()
	ctx, cancel := context.WithTimeout(ctx, sweepEvery)
	defer cancel()
	series, err := s.index.List(ctx)
	if err != nil {
		o.log.Debug("reading the state topic", "error", err)
	}
	o.step(func(m *membership.Machine, now time.Time) {
		if err != nil || slices.ContainsFunc(m.Owned(), func(name record.TopicPartition) bool { return len(series[name]) > 0 }) {
			s.used.Store(true)
		}
		m.Listed(now, series)
	})
}

func (o *owner) DiscardSeries(dead map[record.TopicPartition][]uint64) {
	go func() {
		ctx, cancel := context.WithTimeout(o.life, writeStatesTimeout)
		defer cancel()
		// The next sweep finds what is left.
		if err := o.states.index.Discard(ctx, dead); err != nil {
			o.log.Debug("discarding old records of the state topic", "error", err)
		}
	}()
}
