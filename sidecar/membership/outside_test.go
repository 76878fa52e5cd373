package membership

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/start"
	"github.com/pushka-sidecar/pushka/sidecar/statetopic"
)

// stateTopic is the stage's. Its series are of partition 0, and numbered as they begin.
type stateTopic struct {
	series map[uint64][][]byte
	begun  uint64
	// With holding, a write lands at once, and held answers it when the script says.
	holding, refusing bool
	held              func()
}

func (s *stage) playStates(words []string, numbers []int64) bool {
	t, p := &s.states, s.parts[0]
	switch words[0] {
	case "finish-every-other":
		for offset := p.Progress().Next; offset < numbers[0]; offset++ {
			r := &record.Record{Offset: offset, Key: fmt.Append(nil, offset)}
			if len(p.Read([]*record.Record{r}, 0, offset+1)) > 0 && offset%2 == 1 {
				p.Finished(r)
			}
		}
	case "read-from-later-leader":
		next := p.Progress().Next
		p.Read([]*record.Record{{Offset: next}}, 1, next+1)
	case "finish-up-to":
		for offset := range numbers[0] {
			p.Finished(&record.Record{Offset: offset})
		}
	case "set-entries":
		entries := make([]offsets.Entry, numbers[0])
		for i := range entries {
			entries[i].Key = fmt.Sprintf("%06d", i)
		}
		p.SetEntries(entries)
	case "are-entries-stored":
		s.say("%t", p.EntriesStored())
	case "writes":
		t.holding, t.refusing = words[1] == "wait", words[1] == "fail"
	case "answer-write":
		t.held()
	case "other-member-writes":
		t.store(uint64(numbers[0]), nil)
	case "lose-series":
		delete(t.series, uint64(numbers[0]))
	case "list-series":
		s.machine.Listed(s.now, map[record.TopicPartition][]uint64{named(0): slices.Sorted(maps.Keys(t.series))})
	default:
		return false
	}
	return true
}

func (t *stateTopic) store(id uint64, records [][]byte) {
	if t.series == nil {
		t.series = map[uint64][][]byte{}
	}
	t.series[id] = append(t.series[id], records...)
}

func (s *stage) WriteStates(updates map[record.TopicPartition]statetopic.Update) {
	t, u := &s.states, updates[named(0)]
	if t.refusing {
		s.say("write refused")
		s.answers = append(s.answers, func() { s.machine.StatesWritten(s.now, nil, errors.New("refused")) })
		return
	}
	series, records := u.After.Append(s.now, u.State, t.begun+1)
	t.begun = max(t.begun, series.Pointer.Series)
	t.store(series.Pointer.Series, records)
	s.say("write record %d of series %d", series.Pointer.Records, series.Pointer.Series)
	t.held = func() {
		s.machine.StatesWritten(s.now, map[record.TopicPartition]offsets.Series{named(0): series}, nil)
	}
	if !t.holding {
		s.answers = append(s.answers, t.held)
	}
}

func (s *stage) DiscardSeries(dead map[record.TopicPartition][]uint64) {
	s.say("discard series %v", dead[named(0)])
	for _, id := range dead[named(0)] {
		delete(s.states.series, id)
	}
}

func (s *stage) complete(starts start.Starts) start.Starts {
	from := starts[named(0)]
	if p := from.Stored.Outside; p.Set() {
		records := s.states.series[p.Series]
		var err error
		if from.Stored.State, err = from.Stored.Complete(records[:min(len(records), p.Records)]); err != nil {
			s.say("%v", err)
		}
		starts[named(0)] = from
	}
	return starts
}

func describeOutside(state offsets.State) (text string) {
	if len(state.Entries) > 0 {
		text += fmt.Sprintf(", %d entries", len(state.Entries))
	}
	if state.EntriesOutdated {
		text += ", entries outdated"
	}
	if p := state.Outside; p.Set() {
		text += fmt.Sprintf(", up to record %d of series %d", p.Records, p.Series)
		if p.OnlyEntries {
			text += " for the entries alone"
		}
	}
	return text
}
