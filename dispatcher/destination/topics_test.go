package destination

import (
	"testing"
	"time"
)

// drain counts what next gives.
func drain(next func() (int, bool)) (n int) {
	for _, ok := next(); ok; _, ok = next() {
		n++
	}
	return n
}

func TestEachTopicHasItsOwnSlots(t *testing.T) {
	var topics Topics[int]
	for i := range 2 * mostWrites {
		topics.Add("missing", int64(i), i)
	}
	first := drain(topics.Next)
	topics.Add("other", 0, 0)
	other := drain(topics.Next)
	topics.End("missing")
	if freed := drain(topics.Next); first != mostWrites || other != 1 || freed != 1 {
		t.Errorf("%d writes, then %d to another topic, then %d after one ended", first, other, freed)
	}
}

func TestUndecodableRecordsSlowToATrickleUntilOneDecodes(t *testing.T) {
	var trickle Trickle[int]
	for i := range 2 * provenRun {
		trickle.Add(int64(i), i)
	}
	var now time.Duration
	next := func() (int, bool) { return trickle.Next(now) }
	first := drain(next)
	_, now, _ = trickle.Held()
	slowed := drain(next)
	trickle.Decoded()
	if proven := drain(next); first != unprovenRun || now != trickleWait || slowed != 1 || proven != provenRun {
		t.Errorf("%d passed at once, %d after %s, and %d after one decoded", first, slowed, now, proven)
	}
}
