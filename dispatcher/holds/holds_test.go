package holds

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

var (
	key       = []byte("k")
	exhausted = record.Diversion{Cause: record.Exhausted, Reason: "500"}
)

// owner is one owner of a partition, with its commits and the dead-letter topic's one partition.
type owner struct {
	*Set
	t   *testing.T
	now time.Time
	// list is the last one given, and committed the last one confirmed. Earlier owners finished all below base.
	list, committed []Stored
	stored          bool
	base            int64
	topic           *[]Letter
}

func (o *owner) SetHolds(list []Stored)             { o.list, o.stored = list, false }
func (o *owner) HoldsStored() bool                  { return o.stored }
func (o *owner) Covers(offset int64, _ []byte) bool { return offset < o.base }

func firstOwner(t *testing.T) *owner {
	t.Helper()
	return (&owner{t: t, now: time.Unix(1e9, 0), topic: new([]Letter)}).next(0)
}

// next returns the owner that follows a crash, at which the commit stood at base.
func (o *owner) next(base int64) *owner {
	n := &owner{t: o.t, now: o.now, base: base, topic: o.topic, committed: o.committed}
	n.Set = NewSet(n.now, Settings{FirstWait: time.Minute}, n, o.committed, uint64(len(*o.topic)))
	return n
}

// pass lets time pass with no commit.
func (o *owner) pass(d time.Duration) {
	for end := o.now.Add(d); o.now.Before(end); {
		o.now = o.now.Add(min(time.Second, end.Sub(o.now)))
		o.Tend(o.now, Access{})
	}
}

func (o *owner) commit() {
	o.Tend(o.now, Access{})
	o.stored, o.committed = true, o.list
	o.Tend(o.now, Access{})
}

func (o *owner) want(h *Hold, offset int64, step Step) {
	o.t.Helper()
	if got := h.Step(o.now, offset); got != step {
		o.t.Fatalf("the step for offset %d is %d, want %d", offset, got, step)
	}
}

func (o *owner) write(h *Hold, offsets ...int64) {
	o.t.Helper()
	for _, offset := range offsets {
		o.want(h, offset, Write)
		at := record.Place{Offset: int64(len(*o.topic))}
		*o.topic = append(*o.topic, Letter{Record: &record.Record{Offset: offset, Key: key}, HoldID: h.Letter(exhausted).Hold, At: at})
		h.Written(offset, at)
	}
}

// hold takes a record through the phases that begin a hold.
func (o *owner) hold(laneKey []byte, offset int64, why record.Diversion) *Hold {
	o.t.Helper()
	h := o.Propose(o.now, laneKey, &record.Record{Offset: offset, Key: laneKey}, why)
	o.want(h, offset, Wait)
	o.commit()
	o.write(h, offset)
	o.want(h, offset, Wait)
	o.commit()
	o.want(h, offset, Finish)
	return h
}

// scan requires that a scan takes the letters of exactly these source offsets.
func (o *owner) scan(budget int64, want ...int64) (chosen []*Letter) {
	o.t.Helper()
	var got []int64
	if sc := Plan(o.now, []*Set{o.Set}, budget); sc != nil {
		sc.Begin(Topic{Partitions: 1})
		for _, l := range *o.topic {
			if sc.Choose(&l) {
				chosen, got = append(chosen, &l), append(got, l.Record.Offset)
			}
		}
		sc.End(0)
	}
	if !slices.Equal(got, want) {
		o.t.Fatalf("the scan took %v, want %v", got, want)
	}
	return chosen
}

const ample = 1 << 20

func (o *owner) deliver(offsets ...int64) {
	o.t.Helper()
	for _, l := range o.scan(ample, offsets...) {
		l.Finished()
	}
}

func TestAKeyGoesLiveOnlyAfterItsLettersAndACommit(t *testing.T) {
	o := firstOwner(t)
	h := o.hold(key, 4, exhausted)
	o.write(h, 6, 8)
	o.pass(time.Minute - time.Second)
	o.deliver()
	o.pass(time.Second)
	o.deliver(4)
	o.want(h, 10, Wait)
	o.deliver(6, 8)
	o.pass(time.Second)
	if o.want(h, 10, Wait); len(o.Closed()) > 0 {
		t.Error("a receipt is due before the commit")
	}
	o.commit()
	o.commit()
	o.want(h, 10, Deliver)
	if o.HoldsKeys() || !slices.Equal(o.Closed(), []record.HoldID{h.ID}) {
		t.Errorf("the closed holds are %v", o.Closed())
	}
	o.Forget(map[record.HoldID]bool{h.ID: true})
	if o.commit(); o.Active() || len(o.committed) > 0 {
		t.Errorf("the commit still has %+v", o.committed)
	}
}

func TestTheWaitDoublesToAnHourUnlessAnotherKeyHeals(t *testing.T) {
	o := firstOwner(t)
	o.hold(key, 4, exhausted)
	for _, minutes := range []int{1, 2, 4, 8, 16, 32, 60, 60} {
		o.pass(time.Duration(minutes)*time.Minute - time.Second)
		o.deliver()
		o.pass(time.Second)
		o.scan(ample, 4)[0].Failed(o.now, record.Diversion{}, 0)
	}
	o.Hurry()
	o.deliver()
	o.pass(leastWait)
	o.deliver(4)
	if !o.TakeHealed() {
		t.Error("the healing went unnoticed")
	}
}

func TestCopiesAndLettersOfUnfinishedRecordsAreNotDelivered(t *testing.T) {
	zombie := firstOwner(t)
	old := zombie.hold(key, 4, exhausted)
	zombie.write(old, 5, 6)
	o := zombie.next(6)
	h := o.Of(key, 6)
	o.write(h, 6, 7)
	zombie.write(old, 7, 8, 9)
	o.pass(startWait)
	o.deliver(4)
	letters := o.scan(ample, 5, 6, 7)

	// Once its record is finished, the former owner's letter is as good as any.
	letters[0].Finished()
	letters[1].Failed(o.now, exhausted, 0)
	if letters[2].Current() {
		t.Error("a letter goes on behind one that has failed")
	}
	o.write(h, 8)
	o.pass(time.Minute)
	o.deliver(6)
	o.deliver(7, 8)
}

func TestAHoldEndsIfTheSourceHasItsRecordsAgain(t *testing.T) {
	for name, laneKey := range map[string][]byte{"with a key": key, "with none": nil} {
		t.Run(name, func(t *testing.T) {
			first := firstOwner(t)
			first.hold(laneKey, 4, record.Diversion{Cause: record.Crashed})
			o := first.next(4)
			h := o.Of(laneKey, 4)
			o.want(h, 4, Wait)
			o.deliver()
			o.deliver()
			o.commit()
			o.commit()
			o.want(h, 4, Deliver)
		})
	}
}

func TestARecordThatTheSourceBringsAgainDoesNotFollow(t *testing.T) {
	first := firstOwner(t)
	first.write(first.hold(key, 4, exhausted), 5, 6)
	first.Flush(first.now)
	first.commit()
	// After a truncation, offset 6 may be another record than the letter's.
	o := first.next(6)
	o.want(o.Of(key, 6), 6, Wait)
	o.pass(startWait)
	o.deliver(4)
	o.deliver(5)
}

func TestNoLetterGoesAfterAStartOrAPauseUntilALaterCommit(t *testing.T) {
	first := firstOwner(t)
	first.hold(key, 4, exhausted)
	o := first.next(5)
	if o.MaySend(o.now) {
		t.Error("it may send at its start")
	}
	if o.commit(); !o.MaySend(o.now) {
		t.Error("it may not send after a commit")
	}
	o.changed = true
	o.Tend(o.now, Access{})
	o.stored, o.now = true, o.now.Add(time.Minute)
	if o.pass(time.Second); o.MaySend(o.now) {
		t.Error("a commit from before the pause lets it send")
	}
	if o.commit(); !o.MaySend(o.now) {
		t.Error("it may not send after a new commit")
	}
}

func TestAnOrderAppliesOnce(t *testing.T) {
	o := firstOwner(t)
	h := o.hold(key, 4, record.Diversion{Cause: record.Rejected})
	o.write(h, 5, 6)
	o.pass(2 * time.Hour)
	o.deliver()
	redrive, discard := []Order{{Hold: h.ID}}, []Order{{Hold: h.ID, DiscardBelow: 5}}
	o.Follow(o.now, redrive)
	o.scan(ample, 4)[0].Failed(o.now, record.Diversion{}, 0)
	o.Follow(o.now, redrive)
	o.deliver()

	o.Follow(o.now, discard)
	o.scan(ample, 5, 6)[0].Failed(o.now, record.Diversion{Cause: record.Rejected}, 0)
	o.Follow(o.now, discard)
	if o.deliver(); h.Next != 5 {
		t.Errorf("the hold is at offset %d", h.Next)
	}
}

func TestAReleaseKeepsToItsBudget(t *testing.T) {
	o := firstOwner(t)
	o.write(o.hold(key, 0, exhausted), 1, 2, 3, 4, 5)
	o.pass(time.Minute)
	o.deliver(0)
	budget := 8 * (*o.topic)[0].Record.Footprint()
	for _, offsets := range [][]int64{{1, 2}, {3, 4}, {5}} {
		letters := o.scan(budget, offsets...)
		o.scan(budget)
		for _, l := range letters {
			l.Finished()
		}
	}
}

func TestAHoldIsRefusedIfItCannotBeStoredOrReadBack(t *testing.T) {
	o, r := firstOwner(t), &record.Record{Offset: 4, Key: key}
	h := o.Propose(o.now, key, r, exhausted)
	o.pass(storeTimeout + time.Second)
	if o.want(h, 4, Refused); len(o.list) > 0 || o.HoldsKeys() || o.Propose(o.now, key, r, exhausted) != nil {
		t.Errorf("after the timeout the list is %+v", o.list)
	}
	o.commit()
	o.pass(refusalTime)
	h = o.Propose(o.now, key, r, exhausted)
	o.Tend(o.now, Access{Refusal: "no Read"})
	o.want(h, 4, Refused)

	o.commit()
	for range Most {
		if o.Propose(o.now, nil, r, exhausted) == nil {
			t.Fatal(o.Refusal(o.now))
		}
	}
	if !strings.Contains(o.Refusal(o.now), "10000 held keys") {
		t.Errorf("a full partition says %q", o.Refusal(o.now))
	}
}

// These are in people's commits, so they must never change.
var (
	example = Stored{
		ID: 0x0102030405060708, Lane: laneOf(key), Next: 4, Last: 9, At: record.Place{Partition: 2, Offset: 17}, Topic: 0xfeedbeef,
		Tries: 3, Cause: record.Exhausted, Letters: 5, Since: 0x70000000, Key: key, Reason: "500",
	}
	exampleKey   = "h\x01\x02\x03\x04\x05\x06\x07\x08"
	exampleValue = "\x02\x01" + "\x82\x54\xc3\x29\xa9\x28\x50\xf6\xd5\x39\xdd\x37\x6f\x48\x16\xee" + "\x00\x00\x00\x00\x00\x00\x00\x04" + "\x00\x00\x00\x00\x00\x00\x00\x09" +
		"\x00\x00\x00\x02" + "\x00\x00\x00\x00\x00\x00\x00\x11" + "\xfe\xed\xbe\xef" + "\x00\x00\x00\x03" + "\x00\x00\x00\x05" + "\x70\x00\x00\x00" + "\x01k500"
	exampleOrders = []Order{{Hold: 1, Tries: 3}, {Hold: 2, DiscardBelow: 5}}
	ordersText    = "pushka-orders1:AAAAAAAAAAEGAAAAAAAAAAIL"
)

func TestTheStoredFormats(t *testing.T) {
	if k, v := example.Encode(); k != exampleKey || v != exampleValue {
		t.Errorf("the entry is %q: %q", k, v)
	}
	if got, ok := Decode(exampleKey, exampleValue); !ok || !reflect.DeepEqual(got, example) {
		t.Errorf("read %+v", got)
	}
	if text := EncodeOrders(exampleOrders); text != ordersText || !slices.Equal(DecodeOrders(text), exampleOrders) {
		t.Errorf("the orders are %q, and read as %v", text, DecodeOrders(text))
	}
	if most := EncodeOrders(slices.Repeat([]Order{{DiscardBelow: 1 << 62}}, MostOrders)); len(most) > 4096 {
		t.Errorf("the most orders take %d characters", len(most))
	}
}

func FuzzWhatIsReadIsWrittenAlike(f *testing.F) {
	f.Add(exampleKey, exampleValue, ordersText)
	f.Fuzz(func(t *testing.T, key, value, text string) {
		if s, ok := Decode(key, value); ok {
			if again, _ := Decode(s.Encode()); !reflect.DeepEqual(again, s) {
				t.Errorf("%+v came back as %+v", s, again)
			}
		}
		if orders := DecodeOrders(text); !slices.Equal(DecodeOrders(EncodeOrders(orders)), orders) {
			t.Errorf("%v came back otherwise", orders)
		}
	})
}
