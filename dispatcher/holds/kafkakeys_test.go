package holds

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// slowStore confirms a list only when it is told to.
type slowStore struct {
	list      []Stored
	confirmed bool
}

func (s *slowStore) SetHolds(list []Stored)  { s.list, s.confirmed = list, false }
func (s *slowStore) HoldsStored() bool       { return s.confirmed }
func (*slowStore) Covers(int64, []byte) bool { return true }

func TestAKafkaKeyIsStoredBeforeItsLetterIsWritten(t *testing.T) {
	now, store := time.Unix(1000, 0), new(slowStore)
	set := NewSet(now, Settings{}, store, []Stored{{ID: 1, Lane: laneOf([]byte("lane")), Cause: record.Crashed, Reason: "why"}}, 1)
	set.Tend(now, Access{})
	h := set.Of([]byte("lane"), 5)
	h.Announce([]byte("first"), slices.Values([][]byte{[]byte("second")}))
	// The list that was being stored lacks the keys, so it takes a second one.
	for range 2 {
		if step := h.Step(now, 5); step != Wait {
			t.Fatalf("before its key is stored, the record's step is %d", step)
		}
		store.confirmed = true
		set.Tend(now, Access{})
	}
	if h.Announce([]byte("second"), nil); h.Step(now, 5) != Write {
		t.Fatal("a record whose key is stored still waits")
	}

	stored, ok := Decode(store.list[0].Encode())
	next := NewSet(now, Settings{}, store, []Stored{stored}, 2)
	if !ok || stored.Reason != "why" || next.WithKafkaKey([]byte("first")) == nil || next.WithKafkaKey([]byte("second")) == nil {
		t.Errorf("the next owner has %+v", stored)
	}
	for i := range 1000 {
		if next.WithKafkaKey([]byte(strconv.Itoa(i))) != nil {
			t.Errorf("the key %d is taken to be held", i)
		}
	}
}
