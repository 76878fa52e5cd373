package app

import (
	"errors"
	"sync/atomic"
)

// An entry is a record's number and what happened to it. Zero is an entry that is not written yet.
type entry uint32

const (
	numberBits entry = 1<<28 - 1
	// delivered marks an arrival, and opensCall the first of its call.
	delivered entry = 1 << 28
	opensCall entry = 1 << 29

	acked       entry = 1 << 30
	failed      entry = 2 << 30
	busy        entry = 3 << 30
	verdictBits entry = 3 << 30
)

func (e entry) number() int { return int(e & numberBits) }

// A journal lists deliveries and answers in the order in which they happened. A call reserves its entries
// with one addition, after its request is read and before its answer is sent.
type journal struct {
	entries                []atomic.Uint32
	next, delivered, acked atomic.Int64
	failure                atomic.Pointer[error]
}

func (j *journal) fail(err error) { j.failure.CompareAndSwap(nil, &err) }

// Err says what has made the run worthless, if anything has.
func (a *App) Err() error {
	if err := a.journal.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (j *journal) note(items []item, arrival, answer bool) {
	end := int(j.next.Add(int64(len(items))))
	if end > len(j.entries) {
		j.fail(errors.New("the gateway repeated more records than the app can keep track of"))
		return
	}
	var flags entry
	if arrival {
		flags = delivered | opensCall
	}
	var acks int64
	for i, it := range items {
		e := entry(it.n) | flags
		if answer {
			e |= it.verdict
		}
		if e&verdictBits == acked {
			acks++
		}
		j.entries[end-len(items)+i].Store(uint32(e))
		flags &^= opensCall
	}
	// The counters follow the entries, so whoever waits for one finds them written.
	if arrival {
		j.delivered.Add(int64(len(items)))
	}
	j.acked.Add(acks)
}

// at returns entry i, or zero.
func (j *journal) at(i int) entry {
	if i >= len(j.entries) {
		return 0
	}
	return entry(j.entries[i].Load())
}
