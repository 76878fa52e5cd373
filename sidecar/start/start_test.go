package start_test

import (
	"reflect"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/start"
)

type (
	tp      = kafkaclient.TP
	commits = map[tp]kafkaclient.Commit
)

var (
	orders   = kafkaclient.Topic{Name: "orders", ID: "new", Partitions: 3}
	invoices = kafkaclient.Topic{Name: "invoices", ID: "other", Partitions: 1}
	both     = []kafkaclient.Topic{orders, invoices}
)

func order(partition int32) tp { return tp{Topic: orders.Name, Partition: partition} }

func TestACommitIsReadByWhereItWasMade(t *testing.T) {
	here, elsewhere := orders.Fingerprint(), kafkaclient.Topic{ID: "old"}.Fingerprint()
	marks := []offsets.Range{{From: 12, To: 15}}
	for name, c := range map[string]struct {
		topic  uint32
		offset int64
		epoch  int32
		reason start.Reason
		base   int64
		marks  []offsets.Range
	}{
		"on this topic":               {here, 10, 2, start.Committed, 10, marks},
		"on a topic without an id":    {0, 10, 2, start.Committed, 10, marks},
		"by a member, too late":       {elsewhere, 10, 2, start.Recreated, 0, nil},
		"by a mirror":                 {elsewhere, 10, -1, start.Copied, 10, nil},
		"by a mirror that translates": {elsewhere, 7, -1, start.Committed, 7, nil},
	} {
		metadata := offsets.State{Base: 10, Topic: c.topic, Marks: marks}.Encode(offsets.DefaultLimit)
		got := start.Group{Commits: commits{order(0): {Offset: c.offset, Epoch: c.epoch, Metadata: metadata}}}.Decide(both)[order(0)]
		if p := got.Position(); got.Reason != c.reason || p.Base != c.base || p.Topic != here || !reflect.DeepEqual(p.Marks, c.marks) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func committed(paused bool) kafkaclient.Commit {
	return start.Position{Base: 4, Request: 7, Paused: paused}.Commit(offsets.DefaultLimit)
}

func TestWhatAppearsAmongPausedPartitionsIsPaused(t *testing.T) {
	paused, running, invoice := committed(true), committed(false), invoices.List()[0]
	for name, c := range map[string]struct {
		commits         commits
		standing        map[tp]requests.Request
		added, newTopic bool
	}{
		"a new group":        {},
		"a paused group":     {commits: commits{order(0): paused, order(1): paused}, added: true, newTopic: true},
		"one paused of two":  {commits: commits{order(0): paused, order(1): running}},
		"one paused topic":   {commits: commits{order(0): paused, invoice: running}, added: true},
		"a pause under way":  {commits{order(0): running}, map[tp]requests.Request{order(0): {ID: 8, Paused: true}}, true, true},
		"a resume under way": {commits: commits{order(0): paused}, standing: map[tp]requests.Request{order(0): {ID: 8}}},
	} {
		starts := start.Group{Commits: c.commits, Requests: c.standing}.Decide(both)
		if added, newTopic := starts[order(2)].Position().Paused, starts[invoice].Position().Paused; added != c.added || newTopic != c.newTopic {
			t.Errorf("%s: the added partition is paused: %t, and the other topic: %t", name, added, newTopic)
		}
	}
}

func TestAPauseIsRememberedOnlyUntilACommitIsSeen(t *testing.T) {
	var pauses start.Pauses
	pauses.Remember(order(0), true)
	starts := start.Group{}.Decide(both)
	pauses.Apply(starts)
	if !starts[order(0)].Position().Paused || !starts[order(2)].Position().Paused || starts[invoices.List()[0]].Position().Paused {
		t.Errorf("after the topic lost its commits: %+v", starts)
	}
	pauses.Apply(start.Group{Commits: commits{order(0): committed(false)}}.Decide(both))
	starts = start.Group{}.Decide(both)
	if pauses.Apply(starts); starts[order(0)].Position().Paused {
		t.Error("a pause outlived its resume")
	}
}

func TestAPositionOutsideTheLogGoesOnFromTheOldestRecord(t *testing.T) {
	for base, want := range map[int64]int64{4: 5, 5: 5, 7: 7, 9: 9, 10: 5} {
		if got := start.At(base).Within(5, 9); got != want {
			t.Errorf("%d goes on from %d, want %d", base, got, want)
		}
	}
}
