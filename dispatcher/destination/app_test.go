package destination

import (
	"slices"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/config"
)

// driver makes an app's calls, each of one record. A record is its seq.
type driver struct {
	*App[int64]
	now   time.Duration
	added int64
	// looks counts how often a search has looked at a record.
	looks int
}

func newDriver(most int) *driver {
	d := new(driver)
	limits := Limits{Mode: config.ModeSingle, Timeout: time.Hour, MaxRequest: 1 << 20, Concurrency: config.Concurrency{Max: most}}
	d.App = NewApp(limits, true, func(seq int64) int64 { d.looks++; return seq }, 1)
	return d
}

func (d *driver) add(n int) {
	for range n {
		d.added++
		d.Add(d.added, d.added)
	}
}

// send makes every call that may be made now.
func (d *driver) send() (calls []*Call) {
	for o, ok := d.Offer(d.now, 0); ok; o, ok = d.Offer(d.now, 0) {
		d.Peek(&o)
		d.Take(&o)
		calls = append(calls, new(Call))
		d.Start(calls[len(calls)-1], &o, 1, d.now)
	}
	return calls
}

// answer ends calls a millisecond from now.
func (d *driver) answer(kind verdict.Kind, calls ...*Call) {
	d.now += time.Millisecond
	for _, c := range calls {
		if d.Answered(c); kind == verdict.Ack {
			d.Acked(c, 1, c.LastID(), d.now)
		} else {
			d.Failed(c, 1, c.LastID(), verdict.Verdict{Kind: kind}, d.now)
		}
		d.End(c)
	}
}

// answerFor answers every call for a while, and counts them.
func (d *driver) answerFor(length time.Duration, kind verdict.Kind) (n int) {
	for end := d.now + length; d.now < end; {
		calls := d.send()
		d.answer(kind, calls...)
		n += len(calls)
	}
	return n
}

func TestTheWindowOpensFivefoldWithEachRoundOfQuickAcks(t *testing.T) {
	d := newDriver(256)
	d.add(1000)
	for _, want := range []int{8, 40, 200, 256} {
		calls := d.send()
		if d.answer(verdict.Ack, calls...); len(calls) != want {
			t.Fatalf("%d calls, want %d", len(calls), want)
		}
	}
}

func TestOneQuickAckOfTheLatestCallOpensTheWindowOnlyALittle(t *testing.T) {
	d := newDriver(256)
	d.add(1000)
	if d.answer(verdict.Ack, d.send()[firstWindow-1]); d.Figures(d.now).Limit != firstWindow+4 {
		t.Errorf("got %+v", d.Figures(d.now))
	}
}

func TestTimeoutsOfOneRoundHalveTheWindowOnce(t *testing.T) {
	d := newDriver(256)
	d.add(100)
	calls := d.send()
	slices.Reverse(calls)
	if d.answer(verdict.Timeout, calls...); d.Figures(d.now).Limit != 4 {
		t.Errorf("got %+v", d.Figures(d.now))
	}
}

func TestAFailingAppGetsFewCallsUntilItsFirstAck(t *testing.T) {
	for kind, want := range map[verdict.Kind]Health{verdict.Retry: Failing, verdict.Busy: Overloaded, verdict.Unreachable: Down} {
		d := newDriver(256)
		d.add(1000)
		d.answerFor(3*time.Second, kind)
		calls := d.answerFor(time.Second, kind)
		if health, _ := d.Health(d.now); health != want || calls != 5 {
			t.Errorf("%s: the app is %s, and got %d first tries in a second", kind, health, calls)
		}
		if d.answerFor(time.Second, verdict.Ack); d.Figures(d.now).FirstTries > 0 {
			t.Errorf("%s: a second after the recovery, got %+v", kind, d.Figures(d.now))
		}
	}
}

func TestCallsThatHangLeaveTheWindowOnceALaterOneIsAcked(t *testing.T) {
	d := newDriver(256)
	d.add(100)
	d.send()
	d.now, _ = d.WakeAt()
	d.answer(verdict.Ack, d.send()...)
	if calls := d.send(); len(calls) < firstWindow {
		t.Errorf("%d calls beside those that hang", len(calls))
	}
}

func TestRetriesGetHalfOfTheSlotsAtMost(t *testing.T) {
	d := newDriver(8)
	for seq := range int64(100) {
		d.Retry(seq, Retry{Seq: seq})
	}
	retries := 0
	for ; d.now < time.Hour; d.now += time.Minute {
		d.add(1)
		for _, c := range d.send() {
			if c.kind.retry() {
				retries++
			} else {
				d.answer(verdict.Ack, c)
			}
		}
	}
	if retries != 4 || d.Figures(d.now).FirstTries > 0 {
		t.Errorf("%d retries hang, with %+v", retries, d.Figures(d.now))
	}
}

func TestNothingJoinsARecordThatMustBeAlone(t *testing.T) {
	d := newDriver(256)
	d.add(1)
	d.answer(verdict.Ack, d.send()...)
	d.Retry(0, Retry{UntilAck: true, MaxLoad: 1})
	alone := d.send()
	d.add(5)
	if n := d.answerFor(10*time.Second, verdict.Ack); n > 0 {
		t.Errorf("%d calls joined it", n)
	}
	if d.answer(verdict.Ack, alone...); len(d.send()) != 5 {
		t.Error("the other records still wait")
	}
}

func TestAProbeThatIsGivenUpDoesNotDelayTheNext(t *testing.T) {
	d := newDriver(1)
	d.add(3)
	d.answer(verdict.Unreachable, d.send()...)
	d.End(d.send()[0])
	if d.now += probeEvery; len(d.send()) != 1 {
		t.Error("no probe")
	}
}

func TestAProbeSearchesOnceHoweverManyRecordsAreStale(t *testing.T) {
	const records = 1000
	d := newDriver(1)
	d.add(records)
	d.answer(verdict.Unreachable, d.send()...)
	for o, ok := d.Offer(d.now, 0); ok; o, ok = d.Offer(d.now, 0) {
		for _, ok := d.Peek(&o); ok; _, ok = d.Peek(&o) {
			d.Take(&o)
		}
	}
	if d.looks > 2*records {
		t.Errorf("%d looks at %d records", d.looks, records)
	}
}
