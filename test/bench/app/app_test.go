package app

import (
	"errors"
	"testing"

	"github.com/pushka-sidecar/pushka/test/bench/workload"
	"github.com/pushka-sidecar/pushka/test/promise"
)

func TestTheAuditJudgesCommitsAndWhatIsOwed(t *testing.T) {
	for _, c := range []struct {
		name      string
		delivered []int
		due       Due
		committed int64
		want      error
	}{
		{name: "the rest of a backlog is not owed", delivered: []int{0, 1}, due: Reached, committed: 2},
		{name: "a commit past what was acked", delivered: []int{0, 1}, due: Reached, committed: 3, want: promise.NothingLost},
		{name: "a missing tail", delivered: []int{0, 1}, due: All, want: promise.NothingLost},
		{name: "stale records may be skipped", delivered: []int{1, 3}, due: Newest, committed: 4},
		{name: "the newest may not", delivered: []int{1, 2}, due: Newest, want: promise.NothingLost},
	} {
		t.Run(c.name, func(t *testing.T) {
			plan := workload.New(workload.Spec{Records: 4, Partitions: 1, Keys: 1, Size: 20})
			a, err := Start("raw", plan, Behaviour{})
			if err != nil {
				t.Fatal(err)
			}
			for _, n := range c.delivered {
				a.serve(new(call), plan.Record("", n).Value, readRaw, answerNothing)
			}
			if err := a.Audit(c.due).Check("t", promise.Rules{}, map[int32]int64{0: c.committed}); !errors.Is(err, c.want) {
				t.Errorf("Check() = %v, want %v", err, c.want)
			}
		})
	}
}

func FuzzReadersFindOnlyWhatARequestHolds(f *testing.F) {
	f.Add([]byte(`{"entries":[{"entryId":"a","event":"eyJpZCI6IjAwMDAwMDAwNyJ9"}]}`))
	f.Add([]byte("\x12\x16\x08\x01\x32\x12" + `{"id":"000000007"}`))
	readers := []reader{readLines, readEnvelope("", 0), readEnvelope(`"entryId":"`, '"'), readEntries(pushkaValue), readDaprEvent}
	f.Fuzz(func(t *testing.T, request []byte) {
		for _, read := range readers {
			c, found := new(call), 0
			read(c, request)
			for _, it := range c.items {
				if it.n >= 0 {
					found++
				}
			}
			if found > len(request)/16 {
				t.Errorf("found %d records in %d bytes", found, len(request))
			}
		}
	})
}
