package simulation

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/statetopic"
)

// stateTopic has each series' records. It removes a discarded one at once.
type stateTopic struct {
	records map[uint64][][]byte
	sources map[uint64]record.TopicPartition
	// begun counts the series, and discarded those that were removed.
	begun, discarded uint64
}

// A write lands when it is sent, and so also if its member crashes or has lost the partition.
func (h host) WriteStates(updates map[record.TopicPartition]statetopic.Update) {
	if h.states == nil {
		h.reply(func() { h.m.machine.StatesWritten(h.now, nil, kafkaclient.ErrNotAllowed) })
		return
	}
	written := map[record.TopicPartition]offsets.Series{}
	for _, log := range h.logs {
		if u, ok := updates[log.name()]; ok {
			series, records := u.After.Append(h.now, u.State, h.states.begun+1)
			id := series.Pointer.Series
			h.states.begun, h.states.sources[id] = max(h.states.begun, id), log.name()
			h.states.records[id], written[log.name()] = append(h.states.records[id], records...), series
		}
	}
	h.reply(func() { h.m.machine.StatesWritten(h.now, written, nil) })
}

func (h host) DiscardSeries(dead map[record.TopicPartition][]uint64) {
	for _, ids := range dead {
		for _, id := range ids {
			delete(h.states.records, id)
			h.states.discarded++
		}
	}
}

// list shows a member the series that the topic has now.
func (w *world) list(m *member) {
	listed := map[record.TopicPartition][]uint64{}
	for _, id := range slices.Sorted(maps.Keys(w.states.records)) {
		listed[w.states.sources[id]] = append(listed[w.states.sources[id]], id)
	}
	host{w, m}.reply(func() { m.machine.Listed(w.now, listed) })
}

// complete requires that whatever a commit points at is there.
func (w *world) complete(s offsets.State) offsets.State {
	if !s.Outside.Set() {
		return s
	}
	records := w.states.records[s.Outside.Series]
	whole, err := s.Complete(records[:min(len(records), s.Outside.Records)])
	if err != nil {
		w.t.Fatalf("seed %d: series %d: %v", w.seed, s.Outside.Series, err)
	}
	return whole
}

// The broker takes so little metadata that a few dozen waiting records outgrow it. No repeat is excused for that.
func TestThePromisesHoldWhenCommitsNeedTheStateTopic(t *testing.T) {
	t.Parallel()
	var discarded uint64
	for seed := range *seeds / 150 {
		s := newSimulation(t, *firstSeed+seed)
		s.keys, s.metadataLimit = 300, 128
		s.states = &stateTopic{records: map[uint64][][]byte{}, sources: map[uint64]record.TopicPartition{}}
		for i := range 1000 {
			if r := s.produce(0, []byte(strconv.Itoa(i))); s.rng.IntN(3) == 0 {
				s.faulty[r] = fault{verdict(dispatcher.Busy), 2}
			}
		}
		s.fetchAll()
		for i := range 100 {
			s.after(time.Duration(i)*200*time.Millisecond, func() { s.list(s.anyMember()) })
		}
		s.play()
		discarded += s.states.discarded
	}
	if discarded < *seeds/150 {
		t.Errorf("only %d series were discarded", discarded)
	}
}
