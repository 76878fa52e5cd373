package lanes

import (
	"slices"
	"testing"
)

// turns is one partition's lanes. A record's name begins with its key, and "-" stands for the null key.
type turns struct {
	*Lanes[string]
	part   Partition[string]
	places map[string]*Place[string]
	given  []string
}

func joined(perKey int, names ...string) *turns {
	s := &turns{places: map[string]*Place[string]{}}
	s.Lanes = New(perKey, func(name string) { s.given = append(s.given, name) })
	for _, name := range names {
		var key []byte
		if s.places[name] = new(Place[string]); name[0] != '-' {
			key = []byte(name[:1])
		}
		s.Join(&s.part, key, s.places[name], name)
	}
	return s
}

func (s *turns) want(t *testing.T, waiting int, given ...string) {
	t.Helper()
	if !slices.Equal(s.given, given) || s.Waiting() != waiting {
		t.Fatalf("%v got their turn and %d wait, want %v and %d", s.given, s.Waiting(), given, waiting)
	}
	s.given = nil
}

func TestARecordWaitsOnlyForItsOwnKey(t *testing.T) {
	s := joined(1, "a1", "a2", "b1", "-1", "-2", "b2")
	s.want(t, 2, "a1", "b1", "-1", "-2")
	s.Leave(s.places["b1"])
	s.want(t, 1, "b2")
}

func TestPerKeyRecordsHaveTheirTurnAtOnce(t *testing.T) {
	s := joined(2, "a1", "a2", "a3", "a4")
	s.want(t, 2, "a1", "a2")
	s.Leave(s.places["a2"])
	s.want(t, 1, "a3")
}

func TestARecordThatLeavesBeforeItsTurnGivesNobodyOne(t *testing.T) {
	s := joined(1, "a1", "a2", "a3")
	s.Leave(s.places["a2"])
	s.want(t, 1, "a1")
	s.Leave(s.places["a1"])
	s.want(t, 0, "a3")
}

func TestARecordThatIsPutBackComesBeforeTheRest(t *testing.T) {
	s := joined(1, "a1", "a2", "a3")
	s.TakeEarly(s.places["a2"])
	s.want(t, 1, "a1")
	s.PutBack(s.places["a2"])
	s.Leave(s.places["a1"])
	s.want(t, 1, "a2")
}

func TestAClosedPartitionGivesNoMoreTurns(t *testing.T) {
	s := joined(1, "a1", "a2")
	s.Close(&s.part)
	s.Leave(s.places["a1"])
	s.want(t, 0, "a1")
}

func TestAKeyWithNoRecordsKeepsNoLane(t *testing.T) {
	s := joined(1, "a1")
	if s.Leave(s.places["a1"]); len(s.part.lanes) > 0 {
		t.Error("the lane is still there")
	}
}
