package promise_test

import (
	"errors"
	"hash/crc32"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/promise"
)

// play makes a history from a story: steps such as "send 0 1" or "commit 2 5", on a partition whose
// offsets 0 to 2 have key a, 3 and 4 key b, and 5 and 6 none. "owner N" changes who acts. "except 1 2 3" commits
// marks for 2 and 3, except for key a from 1 on. "do" and the steps in capitals send and answer each record in turn.
// "look" is the last moment at which the broker lacked the letters of "found", or had the session that "drop" ends.
func play(t *testing.T, rules promise.Rules, story string) *promise.History {
	t.Helper()
	var now time.Time
	var looked promise.Moment
	rules.Clock = func() time.Time { return now }
	h, p, owner := promise.New(rules), promise.Partition{Topic: "t"}, promise.Owner(1)
	for offset, key := range [][]byte{[]byte("a"), []byte("a"), []byte("a"), []byte("b"), []byte("b"), nil, nil} {
		h.Produced(promise.ID{Topic: "t", Offset: int64(offset)}, key)
	}
	for step := range strings.SplitSeq(story, ", ") {
		words := strings.Fields(step)
		var numbers []int64
		var ids []promise.ID
		for _, word := range words[1:] {
			n, err := strconv.ParseInt(word, 10, 64)
			if err != nil {
				t.Fatal(err)
			}
			numbers, ids = append(numbers, n), append(ids, promise.ID{Topic: "t", Offset: n})
		}
		each := func(note func(promise.ID)) func() {
			return func() {
				for _, id := range ids {
					note(id)
				}
			}
		}
		answer := func(o promise.Outcome) func() { return each(func(id promise.ID) { h.Answered(owner, id, o) }) }
		try := func(o promise.Outcome) func() {
			return each(func(id promise.ID) { h.Delivered(owner, id); h.Answered(owner, id, o) })
		}
		map[string]func(){
			"owner": func() { owner = promise.Owner(numbers[0]) },
			"send":  func() { h.Delivered(owner, ids...) },
			"do":    try(promise.Acked),
			"ack":   answer(promise.Acked), "fail": answer(promise.Failed), "refuse": answer(promise.Refused),
			"outage": answer(promise.Outage),
			"Fail":   try(promise.Failed), "Reject": try(promise.Rejected), "Permanent": try(promise.Permanent),
			"Outage": try(promise.Outage), "OutageReject": try(promise.OutageRejected), "Refuse": try(promise.Refused),
			"minutes":   func() { now = now.Add(time.Duration(numbers[0]) * time.Minute) },
			"dead":      each(func(id promise.ID) { h.DeadLettered(owner, id) }),
			"undecided": each(func(id promise.ID) { h.Undecided(owner, id, false) }), "lasting": each(h.Lasting),
			"follow":  each(func(id promise.ID) { h.Undecided(owner, id, true) }),
			"discard": each(func(id promise.ID) { h.Discarded(owner, id) }),
			"found":   each(func(id promise.ID) { h.FoundDeadLetter(id, looked) }), "bad": each(h.Bad), "stuck": each(h.Stuck),
			"commit": func() { h.Committed(p, promise.Commit{Offset: numbers[0], Marks: numbers[1:]}) },
			"except": func() {
				waiting := map[uint32]int64{crc32.Checksum([]byte("a"), crc32.MakeTable(crc32.Castagnoli)): numbers[0]}
				h.Committed(p, promise.Commit{Marks: numbers[1:], Waiting: waiting})
			},
			"overflow":   func() { h.Committed(p, promise.Commit{Offset: numbers[0], Partial: true}) },
			"full":       func() { h.Full(p) },
			"crash":      func() { h.Lost(owner) },
			"look":       func() { looked = h.Now() },
			"drop":       func() { h.Dropped(owner, looked) },
			"rejoin":     func() { h.Rejoined(owner) },
			"disconnect": func() { h.Disconnected(owner) },
			"hold":       func() { h.Held(numbers[0]) },
			"settle":     h.Settled,
		}[words[0]]()
	}
	return h
}

func TestEachCheckerFindsItsOwnViolationsAndNoOthers(t *testing.T) {
	const kept = promise.Promise(0)
	runs, thrice, trickle := promise.Rules{KeyRuns: true}, promise.Rules{Attempts: 3}, promise.Rules{Trickle: 1}
	for _, c := range []struct {
		name, story string
		rules       promise.Rules
		broken      promise.Promise
	}{
		{name: "every way to finish", story: "do 0, Permanent 1, dead 1, discard 2, do 3 4 6, commit 5 6, do 5, commit 7, settle"},
		{name: "commit past a record in flight", story: "send 0, commit 1, ack 0", broken: promise.NothingLost},
		{name: "commit before the dead letter", story: "Permanent 0, commit 1, dead 0", broken: promise.NothingLost},
		{name: "mark for an unfinished record", story: "do 3, commit 0 3 4", broken: promise.NothingLost},
		{name: "mark across a waiting key", story: "do 3, except 1 1 2 3"},
		{name: "mark below where a key waits", story: "do 3, except 2 1 2 3", broken: promise.NothingLost},
		{name: "mark across a key that is not named", story: "do 3, except 1 1 2 3 4", broken: promise.NothingLost},
		{name: "record never delivered", story: "do 0 1 2 3 4 5, settle", broken: promise.NothingLost},
		{name: "dead letters found later", story: "Permanent 0, do 1, commit 2, bad 3, do 4, found 0 3"},
		{name: "commit before a letter that is found later", story: "Permanent 0, commit 1, look, found 0", broken: promise.NothingLost},
		{name: "commit before an unsent record's letter", story: "bad 0, commit 1, look, found 0", broken: promise.NothingLost},
		{name: "commit after a letter that is found later", story: "Permanent 0, look, commit 1, found 0"},
		{name: "second letter for a record", story: "Permanent 0, look, found 0, commit 1, look, found 0"},

		{name: "overtaking a letter that is found later", story: "Permanent 0, do 1, look, found 0", broken: promise.KeyOrder},
		{name: "overtaking a retry", story: "send 0, fail 0, do 1", broken: promise.KeyOrder},
		{name: "retry after the next record", story: "send 0, fail 0, do 1, Permanent 0, found 0", broken: promise.KeyOrder},
		{name: "handover with a call in flight", story: "send 0, owner 2, send 0", broken: promise.KeyOrder},
		{name: "retry beside a timed-out call", story: "send 0, fail 0, send 0"},
		{name: "lost owner goes on", story: "send 0, crash, owner 2, do 0, send 1, owner 1, ack 0, do 1"},
		{name: "null keys in parallel", story: "send 6, send 5"},
		{name: "two of a key in a batch", story: "send 0 1", broken: promise.KeyOrder},
		{name: "within per_key", story: "send 0, send 1, ack 1, send 2", rules: promise.Rules{PerKey: 2}},
		{name: "past per_key", story: "send 0, send 1, send 2", rules: promise.Rules{PerKey: 2}, broken: promise.KeyOrder},
		{name: "run sent again from its failure", story: "send 0 3 1 2, ack 0 3, fail 1, refuse 2, send 1 2", rules: runs},
		{name: "run with a hole", story: "send 0 2", rules: runs, broken: promise.KeyOrder},
		{name: "run backwards", story: "send 1 0", rules: runs, broken: promise.KeyOrder},
		{name: "two runs at once", story: "send 0 1, send 2", rules: runs, broken: promise.KeyOrder},
		{name: "keys of an ordered partition", story: "do 3", rules: promise.Rules{ByPartition: true}, broken: promise.KeyOrder},
		{name: "no ordering", story: "do 2 1 0", rules: promise.Rules{Unordered: true}},

		{name: "held key that heals", story: "bad 0, Fail 0, undecided 0, follow 1, commit 2, do 0 1 2 3 4 5 6, settle"},
		{name: "held key that the app never takes", story: "bad 0, lasting 0, undecided 0, follow 1 2, do 3 4 5 6, commit 7, settle"},
		{name: "held key that is discarded", story: "bad 0, undecided 0, follow 1, discard 0, do 1 2 3 4 5 6, settle"},
		{name: "overtaking an undecided letter", story: "bad 0, undecided 0, do 1", broken: promise.KeyOrder},
		{name: "overtaking a follower", story: "bad 0, undecided 0, follow 1, do 0 2", broken: promise.KeyOrder},
		{name: "commit before a follower's letter", story: "bad 0, undecided 0, commit 2, follow 1", broken: promise.NothingLost},
		{name: "held key that does not heal", story: "bad 0, undecided 0, follow 1 2, do 3 4 5 6, settle", broken: promise.NoFlood},
		{name: "follower that is left behind", story: "bad 1, do 0, undecided 1, follow 2, do 1 3 4 5 6, settle", broken: promise.NoFlood},
		{name: "undecided letter without its failures", story: "Fail 0, undecided 0", rules: thrice, broken: promise.NoFlood},
		{name: "held record repeated after a handover", story: "bad 0, undecided 0, do 0, owner 2, do 0", broken: promise.NoRepeats},
		{name: "held record repeated after a crash", story: "bad 0, undecided 0, commit 1, do 0, crash, owner 2, do 0"},

		{name: "stuck lane waits alone", story: "stuck 0, send 0, do 3 4 5 6, settle"},
		{name: "stuck lane holds another", story: "stuck 0, send 0, do 3 5 6, settle", broken: promise.Isolation},
		{name: "stuck lane fills its partition", story: "stuck 0, send 0, full, settle"},

		{name: "repeat after a handover", story: "do 0, owner 2, do 0", broken: promise.NoRepeats},
		{name: "repeat after a crash", story: "do 0 1, crash, owner 2, do 0 1"},
		{name: "repeat by an owner that lost the partition and got it back", story: "do 0 1, crash, do 0 1"},
		{name: "overtaking by an owner that lost the partition", story: "do 0, crash, do 2", broken: promise.KeyOrder},
		{name: "repeat after a drop that is noticed late", story: "do 0, look, owner 2, do 0, owner 1, drop"},
		{name: "repeat before a drop", story: "do 0, owner 2, do 0, look, owner 1, drop", broken: promise.NoRepeats},
		{name: "repeat on rejoining", story: "do 0 1, look, drop, rejoin, do 0 1"},
		{name: "repeat of what was acked after rejoining", story: "look, drop, rejoin, do 0, owner 2, do 0", broken: promise.NoRepeats},
		{name: "two calls at once after rejoining", story: "look, drop, rejoin, send 0, send 0", broken: promise.KeyOrder},
		{name: "call in flight across a drop", story: "send 0, look, drop, rejoin, send 0"},
		{name: "session seen after a crash", story: "crash, rejoin, do 0, owner 2, do 0"},
		{name: "repeat of a marked record", story: "do 3, commit 0 3, crash, owner 2, do 3", broken: promise.NoRepeats},
		{name: "repeat of a waiting key's record", story: "do 3, except 0 0 1 2 3, do 0, crash, owner 2, do 0"},
		{name: "repeat beside a waiting key", story: "do 3, except 0 0 1 2 3, crash, owner 2, do 3", broken: promise.NoRepeats},
		{name: "repeat below the commit", story: "do 0, commit 1, crash, owner 2, do 0", broken: promise.NoRepeats},
		{name: "repeat of an unheard ack", story: "do 0, send 3, disconnect, do 0 3"},
		{name: "repeat long after a disconnection", story: "disconnect, do 0 0", broken: promise.NoRepeats},
		{name: "repeat of what did not fit", story: "do 3 4, overflow 0, do 3 4"},

		{name: "permanent amid failures", story: "Outage 5 6, Permanent 0, Outage 5 6, dead 0"},
		{name: "dead letter from a busy app", story: "Refuse 0 0 0, dead 0", rules: thrice, broken: promise.NoFlood},
		{name: "failures between acks", story: "Fail 0 5, do 3, Fail 0 5, do 4, Fail 0 5, dead 0 5", rules: thrice},
		{name: "too few failures", story: "Fail 0, do 3, Fail 0, dead 0", rules: thrice, broken: promise.NoFlood},
		{name: "failures with retries for ever", story: "Fail 0 0 0, dead 0", broken: promise.NoFlood},
		{name: "several lanes and no ack", story: "Fail 0 5 0 5 0 5, dead 0", rules: thrice, broken: promise.NoFlood},
		{name: "ack of an earlier call", story: "send 3, Fail 0 5, ack 3, Fail 0 5, dead 0", rules: promise.Rules{Attempts: 2}, broken: promise.NoFlood},
		{name: "lone lane", story: "do 3, Fail 0 0 0, dead 0", rules: thrice},
		{name: "lone lane in an outage", story: "do 3, Outage 0 0 0, dead 0", rules: thrice},
		{name: "a lone lane for each owner", story: "Fail 0, owner 2, Fail 5, owner 1, Fail 0, owner 2, Fail 5, owner 1, Fail 0, dead 0", rules: thrice},
		{name: "outage", story: "Outage 0 5 0 5 0 5, found 0", rules: thrice, broken: promise.NoFlood},
		{name: "flapping outage", story: "Outage 0, do 3, Outage 0, do 4, Outage 0, dead 0", rules: thrice, broken: promise.NoFlood},
		{name: "one failure and then an outage", story: "Fail 0, do 3, Outage 0 5 0 5, dead 0", rules: thrice, broken: promise.NoFlood},
		{name: "one failure and then a neighbour's", story: "Fail 0, do 3, Refuse 0 0, dead 0", rules: thrice, broken: promise.NoFlood},
		{name: "outage without the guard", story: "Outage 0 5 0 5 0 5, dead 0", rules: promise.Rules{Attempts: 3, Unguarded: true}},
		{name: "reject that repeats after an ack", story: "Reject 0 5, do 3, Reject 0 5, dead 0", rules: thrice},
		{name: "reject that does not repeat", story: "Reject 0, do 3, dead 0", rules: thrice, broken: promise.NoFlood},
		{name: "rejects and no ack", story: "Reject 0 5 0 5, dead 0", rules: thrice, broken: promise.NoFlood},
		{name: "lone reject that does not repeat", story: "do 3, Reject 0, dead 0", rules: thrice, broken: promise.NoFlood},
		{name: "lone reject", story: "do 3, Reject 0 0, dead 0", rules: thrice},
		{name: "outage at a bad record's last try", story: "Fail 0 5, do 3, Fail 0 5, do 4, Outage 0, dead 0", rules: thrice},
		{name: "outage long after the last ack", story: "Fail 0 5, do 3, Fail 0 5, Outage 0, dead 0", rules: thrice, broken: promise.NoFlood},
		{name: "outage at two of three tries", story: "Fail 0 5, do 3, Outage 0 5, do 4, Outage 0, dead 0", rules: thrice, broken: promise.NoFlood},
		{name: "trickle", story: "OutageReject 5, dead 5, minutes 3, OutageReject 6, dead 6", rules: trickle},
		{name: "flood", story: "OutageReject 5, minutes 2, OutageReject 6, found 5 6", rules: trickle, broken: promise.NoFlood},
		{name: "trickle from an outage of 500s", story: "Outage 5 6, dead 5", rules: trickle, broken: promise.NoFlood},

		{name: "within the bound", story: "hold 10", rules: promise.Rules{MaxBytes: 10}},
		{name: "past the bound", story: "hold 11, hold 1", rules: promise.Rules{MaxBytes: 10}, broken: promise.BoundedMemory},
	} {
		t.Run(c.name, func(t *testing.T) {
			err := play(t, c.rules, c.story).Check()
			for p := promise.NothingLost; p <= promise.BoundedMemory; p++ {
				if errors.Is(err, p) != (p == c.broken) {
					t.Errorf("promise %d, where %d should be broken (%d for none): Check() = %v", p, c.broken, kept, err)
				}
			}
		})
	}
}

func TestProducedMayComeAfterTheDelivery(t *testing.T) {
	h := promise.New(promise.Rules{})
	first, second := promise.ID{Offset: 4}, promise.ID{Offset: 9}
	h.Delivered(1, second)
	h.Produced(second, []byte{})
	h.Produced(first, []byte{})
	if err := h.Check(); !errors.Is(err, promise.KeyOrder) {
		t.Errorf("Check() = %v, want the empty key's order broken", err)
	}
}
