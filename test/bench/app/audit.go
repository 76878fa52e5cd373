package app

import (
	"errors"
	"slices"

	"github.com/pushka-sidecar/pushka/test/promise"
)

// Due says which records a gateway owes when its run ends.
type Due int

const (
	// Reached is every record up to the highest offset of its partition that arrived before the Audit began.
	Reached Due = iota
	// All is every record.
	All
	// Newest is the last record of each key. The others may be skipped.
	Newest
)

// An Audit follows the journal until the gateway has delivered what it owes, and then checks it.
type Audit struct {
	app *App
	// read is how far the journal has been read into seen and reached.
	read int
	// seen has each record's entries, combined; the only verdict in them is acked.
	seen []entry
	// reached has for each partition the offset after the highest delivered, and owed the same for what is due.
	reached, owed []int64
	// newest is nil unless records may be skipped.
	newest  []bool
	missing []int32
}

// Audit fixes what the gateway owes.
func (a *App) Audit(due Due) *Audit {
	u := &Audit{app: a, seen: make([]entry, a.plan.Records), reached: make([]int64, a.plan.Partitions), owed: a.plan.Ends}
	u.follow()
	switch due {
	case Reached:
		u.owed = slices.Clone(u.reached)
	case Newest:
		u.newest = a.plan.Newest()
	case All:
	}
	for n := range a.plan.Records {
		if u.owes(n) && u.seen[n]&acked == 0 {
			u.missing = append(u.missing, int32(n))
		}
	}
	return u
}

func (u *Audit) owes(n int) bool {
	b, partition := &u.app.behaviour, u.app.plan.Partition(n)
	if b.Hang || b.Stall && partition == stalledPartition || u.newest != nil && !u.newest[n] {
		return false
	}
	return u.app.plan.Offset(n) < u.owed[partition]
}

func (u *Audit) follow() {
	for ; ; u.read++ {
		e := u.app.journal.at(u.read)
		if e == 0 {
			return
		}
		if e&verdictBits != acked {
			e &^= verdictBits
		}
		n := e.number()
		u.seen[n] |= e
		partition := u.app.plan.Partition(n)
		u.reached[partition] = max(u.reached[partition], u.app.plan.Offset(n)+1)
	}
}

// Missing counts the records that are owed and not acked yet.
func (u *Audit) Missing() int {
	u.follow()
	u.missing = slices.DeleteFunc(u.missing, func(n int32) bool { return u.seen[n]&acked != 0 })
	return len(u.missing)
}

// Check closes the app and gives its journal to the promises' checkers: what is owed was acked, the group's
// committed offsets cover nothing that was not, no record was repeated, and keys kept the order that rules ask for.
func (u *Audit) Check(topic string, rules promise.Rules, committed map[int32]int64) error {
	u.app.Close()
	u.follow()
	plan, history := u.app.plan, promise.New(rules)
	id := func(n int) promise.ID {
		return promise.ID{Topic: topic, Partition: plan.Partition(n), Offset: plan.Offset(n)}
	}
	// The history leaves out the rest of the backlog, which is most of it for a slow gateway.
	known := slices.Clone(u.reached)
	for partition := range known {
		known[partition] = max(known[partition], u.owed[partition], committed[int32(partition)])
	}
	produce := func(owed bool) {
		key := make([]byte, 0, 32)
		for n := range plan.Records {
			if plan.Offset(n) < known[plan.Partition(n)] && u.owes(n) == owed {
				history.Produced(id(n), plan.Key(key, n))
			}
		}
	}
	produce(true)
	for n, newest := range u.newest {
		if !newest && u.seen[n] == 0 {
			history.Discarded(0, id(n))
		}
	}
	u.replay(history, id)
	history.Settled()
	produce(false)
	for partition, offset := range committed {
		history.Committed(promise.Partition{Topic: topic, Index: partition}, promise.Commit{Offset: offset})
	}
	return errors.Join(u.app.Err(), history.Check(promise.NothingLost, promise.KeyOrder, promise.NoRepeats))
}

var outcomes = map[entry]promise.Outcome{acked: promise.Acked, failed: promise.Failed, busy: promise.Refused}

func (u *Audit) replay(history *promise.History, id func(int) promise.ID) {
	j := &u.app.journal
	var ids []promise.ID
	for i := range u.read {
		e := j.at(i)
		if e&opensCall != 0 {
			ids = append(ids[:0], id(e.number()))
			for k := i + 1; j.at(k)&(delivered|opensCall) == delivered; k++ {
				ids = append(ids, id(j.at(k).number()))
			}
			history.Delivered(0, ids...)
		}
		if verdict := e & verdictBits; verdict != 0 {
			history.Answered(0, id(e.number()), outcomes[verdict])
		}
	}
}
