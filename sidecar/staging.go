package sidecar

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/stages"
)

// stagedAhead is how many records may wait for the stages before polling slows down.
const stagedAhead = 1024

// staging takes records through decoding and the rules, and into their lanes. It does so in order and off
// the poll goroutine, which limits throughput, and which must go on polling while the stages wait for a
// schema registry. The buffer bounds what it holds.
type staging struct {
	// stages is nil for a subscription that uses none.
	stages     *stages.Stages
	dispatcher *dispatcher.Dispatcher

	mu     sync.Mutex
	queue  []staged
	queued atomic.Int64
	// work gets a value when the queue has grown, and appetite when it has shrunk.
	work, appetite chan struct{}
}

type staged struct {
	part    *partition
	records []*record.Record
}

func newStaging(s *stages.Stages, d *dispatcher.Dispatcher) *staging {
	return &staging{stages: s, dispatcher: d, work: make(chan struct{}, 1), appetite: make(chan struct{}, 1)}
}

func (s *staging) hungry() bool { return s.queued.Load() < stagedAhead }

func (s *staging) add(p *partition, records []*record.Record) {
	s.queued.Add(int64(len(records)))
	s.mu.Lock()
	s.queue = append(s.queue, staged{p, slices.Clone(records)})
	s.mu.Unlock()
	nudge(s.work)
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (s *staging) run(ctx context.Context) {
	for {
		select {
		case <-s.work:
		case <-ctx.Done():
			return
		}
		for chunks := s.take(); len(chunks) > 0; chunks = s.take() {
			nudge(s.appetite)
			if s.stages != nil && s.plan(ctx, chunks) != nil {
				return
			}
			for _, c := range chunks {
				s.dispatcher.Add(c.part.lanes, c.records)
			}
		}
	}
}

// plan applies the stages, and charges the buffer for what they add.
func (s *staging) plan(ctx context.Context, chunks []staged) error {
	var records []*record.Record
	before := make([]int64, len(chunks))
	for i, c := range chunks {
		records, before[i] = append(records, c.records...), footprint(c.records)
	}
	if err := s.stages.Apply(ctx, records); err != nil {
		return err
	}
	for i, c := range chunks {
		c.part.bytes.Add(footprint(c.records) - before[i])
	}
	return nil
}

// take removes enough chunks from the queue to be worth spreading over the cores.
func (s *staging) take() (chunks []staged) {
	s.mu.Lock()
	defer s.mu.Unlock()
	records := 0
	for len(s.queue) > 0 && records < stagedAhead {
		chunks, records = append(chunks, s.queue[0]), records+len(s.queue[0].records)
		s.queue[0], s.queue = staged{}, s.queue[1:]
	}
	s.queued.Add(-int64(records))
	return chunks
}
