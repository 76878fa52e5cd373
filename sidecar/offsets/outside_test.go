package offsets

import (
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"
)

// topic keeps the records of one series at a time.
type topic struct {
	series  Series
	records [][]byte
	begun   uint64
	bytes   int
}

func (p *topic) write(s State) {
	series, records := p.series.Append(time.Time{}, s, p.begun+1)
	if series.Pointer.Series > p.begun {
		p.begun, p.records = p.begun+1, nil
	}
	p.series, p.records, p.bytes = series, append(p.records, records...), p.bytes+len(slices.Concat(records...))
}

func sameLists(a, b State) bool {
	return slices.Equal(a.Marks, b.Marks) && slices.Equal(a.Failing, b.Failing) && slices.Equal(a.Entries, b.Entries) &&
		a.handedOver() == b.handedOver() &&
		slices.Equal(slices.SortedFunc(slices.Values(a.Waiting), compareKeys), slices.SortedFunc(slices.Values(b.Waiting), compareKeys))
}

func thinned[T any](rng *rand.Rand, list []T) []T {
	odds := 1 << rng.IntN(6)
	return slices.DeleteFunc(slices.Clone(list), func(T) bool { return rng.IntN(odds) == 0 })
}

func TestASeriesGivesBackItsLastState(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 4))
		all := randomState(rng)
		for i := range rng.IntN(100) {
			all.Entries = append(all.Entries, Entry{fmt.Sprintf("%03d\xff", i), strconv.Itoa(rng.Int())[:rng.IntN(9)]})
		}
		var outside topic
		for range 6 {
			want := all
			want.Marks, want.Waiting = thinned(rng, all.Marks), thinned(rng, all.Waiting)
			want.Failing, want.Entries = thinned(rng, all.Failing), thinned(rng, all.Entries)
			outside.write(want)
			if got, err := outside.series.Pointer.read(outside.records); err != nil || !sameLists(got, want) || got.Epoch != want.Epoch {
				t.Fatalf("seed %d: got %+v and %v, want %+v", seed, got, err, want)
			}
		}
	}
}

// The records that a commit points at are of the same moment, of an earlier one, of the last owner's, or gone.
func TestACompletedCommitCoversOnlyFinishedRecordsAndAllThatWereWritten(t *testing.T) {
	extended := 0
	for seed := range uint64(400) {
		c := chain{Rand: rand.New(rand.NewPCG(seed, 5)), seed: seed}
		c.grow()
		// The long numbers leave the marks little room.
		state, outside := State{Epoch: -1, Topic: 1 << 31, Request: 1 << 60, Entries: []Entry{{"key", "a value of some size"}}}, topic{}
		for range 8 {
			tracker, pointer := c.own(t, state), state.Outside
			writes, goesOn, lost := c.IntN(4) > 0, c.IntN(2) == 0, c.IntN(10) == 0
			if writes {
				outside.series = Series{}
				outside.write(tracker.Exact())
				pointer = outside.series.Pointer
			}
			written := slices.Clone(c.log)
			if goesOn {
				forgot := tracker.Forgot()
				if c.finishSome(tracker); tracker.Forgot() != forgot {
					pointer = pointer.Moved()
				}
			}
			if tracker.Forgot() && !writes {
				pointer = pointer.Moved()
			}
			limit := leastForPointer + c.IntN(30)
			inline := tracker.StateBeside(limit)
			inline.Outside = pointer
			inline, _ = Decode(inline.Base, inline.Encode(limit))
			if lost {
				outside.records = nil
			}
			state, _ = inline.Complete(outside.records)
			if !state.ordered() {
				t.Fatalf("seed %d: lists out of order: %+v", seed, state)
			}
			if state.end() > inline.end() {
				extended++
			}
			c.checkCompleted(t, state, written, writes && !lost && pointer.Set())
			if cut := c.IntN(8 * len(c.log)); cut < len(c.log) && c.log[cut].offset >= state.Base {
				c.log, c.epoch = c.log[:cut], c.epoch+1
				c.grow()
			}
		}
	}
	if extended < 1000 {
		t.Errorf("only %d commits were extended", extended)
	}
}

// finishSome finishes the first unfinished records of some keys, and may read on into a later leader's records.
func (c *chain) finishSome(tracker *Tracker) {
	stuck, more := map[string]bool{}, c.IntN(50)
	for i := range c.log {
		r := &c.log[i]
		if r.offset >= tracker.Next() && more > 0 {
			_, unfinished := tracker.Add(r.offset, r.key, r.epoch, 0)
			r.known, more = !unfinished, more-1
		}
		if key := string(r.key); tracker.find(r.offset) != nil {
			if stuck[key] = stuck[key] || c.IntN(3) == 0; !stuck[key] {
				tracker.Finish(r.offset)
				r.finished, r.known = true, true
			}
		}
	}
}

func (c *chain) checkCompleted(t *testing.T, state State, written []logged, readable bool) {
	t.Helper()
	for i := range c.log {
		r := &c.log[i]
		covered := state.Covers(r.offset, r.key) && (r.offset < state.Base || r.epoch <= state.Epoch)
		switch {
		case covered && !r.finished:
			t.Fatalf("seed %d: the commit covers unfinished %+v", c.seed, *r)
		case readable && written[i].known && !r.filtered && !covered:
			t.Fatalf("seed %d: the commit has forgotten %+v", c.seed, *r)
		}
		r.known, r.filtered = covered, false
	}
}

func TestRunningRecordsBeyondACommitsRoomAreInItsSeries(t *testing.T) {
	var outside topic
	outside.write(State{Base: 2, Handovers: []Handover{{0, 100, []int64{2, 4, 90}}, {1, 200, []int64{95}}, {2, 300, []int64{96}}}})
	// Since then the base has passed record 2, and slot 2 has been used again.
	inline := State{Base: 3, Handovers: []Handover{{0, 100, []int64{4}}, {2, 400, []int64{6}}}, Outside: outside.series.Pointer}
	want := []Handover{{0, 100, []int64{4, 90}}, {2, 400, []int64{6}}, {1, 200, []int64{95}}}
	if got, err := inline.Complete(outside.records); err != nil || !reflect.DeepEqual(got.Handovers, want) {
		t.Errorf("got %v and %v, want %v", got.Handovers, err, want)
	}
}

// large has 100,000 records with a retry time, between finished ones, and as many entries.
func large() State {
	s := State{Epoch: 3}
	for i := range int64(100_000) {
		s.Marks = append(s.Marks, Range{3*i + 1, 3*i + 3})
		s.Failing = append(s.Failing, Failure{Offset: 3 * i, Attempts: int(i % 5), FirstAt: 1798900000, NextAt: 1798903600 + i%60})
		s.Entries = append(s.Entries, Entry{fmt.Sprintf("key-%06d", i), "12345678"})
	}
	return s
}

func TestALargeStateTakesSeveralRecordsAndItsChangesFewBytes(t *testing.T) {
	want, outside := large(), topic{}
	outside.write(want)
	first := outside.bytes
	if first < 2<<20 || slices.ContainsFunc(outside.records, func(r []byte) bool { return len(r) > recordLimit }) {
		t.Fatalf("%d bytes in %d records", first, len(outside.records))
	}
	const changes = 5
	for i := range changes {
		want.Failing, want.Entries = slices.Clone(want.Failing), slices.Delete(slices.Clone(want.Entries), i*1000, i*1000+50)
		for j := range 50 {
			want.Failing[j*2000+i].NextAt += 60
		}
		outside.write(want)
	}
	if each := (outside.bytes - first) / changes; each > 1000 {
		t.Errorf("100 changes took %d bytes", each)
	}
	want.Outside = outside.series.Pointer
	want.Outside.Entries = CurrentEntries
	inline, _ := Decode(0, want.Encode(DefaultLimit))
	if got, err := inline.Complete(outside.records); err != nil || !sameLists(got, want) || got.EntriesOutdated {
		t.Errorf("%d marks, %d failures and %d entries came back, with %v", len(got.Marks), len(got.Failing), len(got.Entries), err)
	}
}

func TestASeriesEndsOnceItsChangesOutweighItsFirstState(t *testing.T) {
	var outside topic
	for i := range 1000 {
		outside.write(State{Entries: []Entry{{"key", fmt.Sprintf("%01000d", i)}}})
		if size := len(slices.Concat(outside.records...)); size > leastChanges+3000 {
			t.Fatalf("a series of %d bytes", size)
		}
	}
}

func TestMissingOrDamagedRecordsLeaveWhatTheCommitSays(t *testing.T) {
	var outside topic
	outside.write(State{Marks: []Range{{1, 5}, {6, 9}}})
	outside.write(State{Marks: []Range{{1, 5}, {6, 20}}, Entries: []Entry{{"a", "b"}}})
	want := State{Marks: []Range{{1, 5}}, EntriesOutdated: true}
	inline := want
	inline.Outside = outside.series.Pointer
	a, b := outside.records[0], outside.records[1]
	cases := [][][]byte{nil, {a}, {b, a}, {a, b[:len(b)-1]}, {a, b, b}}
	for bit := range 8 * len(b) {
		flipped := slices.Clone(b)
		flipped[bit/8] ^= 1 << (bit % 8)
		cases = append(cases, [][]byte{a, flipped})
	}
	for _, records := range cases {
		if got, err := inline.Complete(records); err == nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%x gave %+v and %v", records, got, err)
		}
	}
}

func naming(records ...[]byte) Pointer {
	return Pointer{Records: len(records), Checksum: crc32.Checksum(slices.Concat(records...), castagnoli)}
}

func TestASeriesOfALaterVersionIsNotRead(t *testing.T) {
	record := append([]byte("pushkaS2"), encodeChange(State{}, State{Marks: []Range{{1, 5}}})...)
	if _, err := naming(record).read([][]byte{record}); !errors.Is(err, errVersion) {
		t.Errorf("got %v", err)
	}
}

// Groups hold text and records like these, so every later release must read them the same way.
func TestASeriesAndItsPointerKeepOpening(t *testing.T) {
	const stored = "pushka1:AH081IxgOoCRorPE1eb3gR37MNp-sd7c82g-"
	values := []string{
		"707573686b615331007d265b5a5ab4680009c384159a9cc33152400000006b39092100000000d672125260",
		"007d26492d690900014041a4c298a0",
	}
	first := State{
		Base: 1000, Epoch: 4, Marks: []Range{{1001, 1007}, {1008, 41000}}, Waiting: []WaitingKey{{0x9a9cc331, 1020}},
		Failing: []Failure{{Offset: 1000, Attempts: 3, FirstAt: 1798900000, NextAt: 1798900008}},
	}
	want := first
	want.Marks, want.Entries = []Range{{1001, 1007}, {1008, 42000}}, []Entry{{"a", "b"}}
	var outside topic
	outside.write(first)
	outside.write(want)
	var records [][]byte
	for _, value := range values {
		record, _ := hex.DecodeString(value)
		records = append(records, record)
	}
	if !reflect.DeepEqual(outside.records, records) {
		t.Errorf("written as %x", outside.records)
	}

	want.Outside = naming(outside.records...)
	want.Outside.Series, want.Outside.First, want.Outside.Entries = 0x0123456789abcdef, 70, CurrentEntries
	commit := State{Base: 1000, Epoch: 4, Marks: want.Marks[:1], Outside: want.Outside, EntriesOutdated: true}
	if got := commit.Encode(DefaultLimit); got != stored {
		t.Errorf("encoded as %s", got)
	}
	inline, _ := Decode(1000, stored)
	if got, err := inline.Complete(records); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

// The fuzzer's bytes get a valid checksum, or it would never reach the parser.
func FuzzSeries(f *testing.F) {
	for seed := range uint64(8) {
		rng := rand.New(rand.NewPCG(seed, 6))
		s, _ := Decode(0, State{Marks: randomState(rng).Marks}.Encode(60))
		next := State{Marks: thinned(rng, s.Marks), Waiting: []WaitingKey{{7, 3}}, Failing: []Failure{{NextAt: 9}}, Entries: []Entry{{"a", "b"}}}
		f.Add(append(encodeChange(State{}, s), encodeChange(s, next)...), uint16(seed*seed))
	}
	f.Fuzz(func(t *testing.T, data []byte, base uint16) {
		record := append([]byte(seriesVersion), data...)
		pointer := naming(record)
		pointer.Entries = CurrentEntries
		s, err := State{Base: int64(base), Outside: pointer}.Complete([][]byte{record})
		if err != nil {
			if s.Finished(s.Base) || s.Outside.Set() {
				t.Fatalf("unreadable records gave %+v", s)
			}
			return
		}
		var outside topic
		outside.write(s)
		if again, err := outside.series.Pointer.read(outside.records); err != nil || !sameLists(again, s) {
			t.Fatalf("%+v came back as %+v and %v", s, again, err)
		}
	})
}
