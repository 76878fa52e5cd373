package offsets

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

func randomState(rng *rand.Rand) State {
	s := State{
		Base: rng.Int64N(1 << rng.IntN(50)), Epoch: rng.Int32N(9) - 1,
		Topic: rng.Uint32(), Request: rng.Int64N(1 << 45), Paused: rng.IntN(2) == 0,
	}
	spread := int64(1) << rng.IntN(20)
	next := s.Base
	for range rng.IntN(1 << rng.IntN(13)) {
		if rng.IntN(8) == 0 {
			f := Failure{Offset: next, Attempts: rng.IntN(100), Crashes: rng.IntN(4)}
			if s.Paused && rng.IntN(3) > 0 {
				f.FirstAt, f.NextAt, f.RetryAfter = rng.Int64N(2)*(1.8e9-rng.Int64N(spread)), 1.8e9+rng.Int64N(spread), rng.IntN(2) == 0
			}
			s.Failing = append(s.Failing, f)
		}
		from := next + 1 + rng.Int64N(spread)
		next = from + 1 + rng.Int64N(spread)
		s.Marks = append(s.Marks, Range{from, next})
	}
	for from := s.Base; from < s.end() && rng.IntN(1<<rng.IntN(10)) > 0; from += rng.Int64N(spread * 4) {
		s.Waiting = append(s.Waiting, WaitingKey{uint32(len(s.Waiting)) * 0x9e3779b1, from})
	}
	return s
}

// saysTheSameAsFarAsItReaches reports whether part is the start of whole, with every key that its marks need.
func saysTheSameAsFarAsItReaches(part, whole State) bool {
	last := len(part.Marks) - 1
	if last < 0 {
		return true
	}
	unnamed := whole.Waiting[min(len(part.Waiting), len(whole.Waiting)):]
	return isPrefix(part.Marks[:last], whole.Marks) && isPrefix(part.Waiting, whole.Waiting) &&
		part.Marks[last].From == whole.Marks[last].From && part.end() <= whole.Marks[last].To &&
		(len(unnamed) == 0 || unnamed[0].From >= part.end())
}

func isPrefix[T comparable](part, whole []T) bool {
	return len(part) <= len(whole) && slices.Equal(part, whole[:len(part)])
}

func TestEncodingKeepsTheLowestOffsetsWithinAnyLimit(t *testing.T) {
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		want := randomState(rng)
		limit := []int{rng.IntN(100), DefaultLimit, 1 << 20}[seed%3]
		text := want.Encode(limit)
		if len(text) > limit {
			t.Fatalf("seed %d: %d characters for a limit of %d", seed, len(text), limit)
		}
		got, ok := Decode(want.Base, text)
		if ok != (text != "") || (limit >= 80 && !ok) {
			t.Fatalf("seed %d: %q under a limit of %d: decoded %v", seed, text, limit, ok)
		}
		if !saysTheSameAsFarAsItReaches(got, want) || !isPrefix(got.Failing, want.Failing) {
			t.Fatalf("seed %d: the decoded lists are not a prefix of the encoded ones", seed)
		}
		if limit == 1<<20 && !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: got %+v, want %+v", seed, got, want)
		}
	}
}

func TestDamagedMetadataIsIgnored(t *testing.T) {
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 1))
		s := randomState(rng)
		text := []byte(s.Encode(DefaultLimit))
		if at := rng.IntN(len(text)); seed%2 == 0 {
			text = text[:at]
		} else {
			text[at] ^= 1 << rng.IntN(7)
		}
		if got, ok := Decode(s.Base, string(text)); ok || got.Finished(s.Base) || len(got.Marks) > 0 {
			t.Fatalf("seed %d: %q was read as %+v", seed, text, got)
		}
	}
}

func TestForeignMetadataAndMetadataForAnotherBaseAreIgnored(t *testing.T) {
	ours := State{Base: 7, Marks: []Range{{8, 20}}}.Encode(DefaultLimit)
	for _, text := range []string{"", "hostname", "AQAAAYvP5Wg=", "pushka1:", "pushka2:", "pushka3:" + ours[prefixLength:], ours} {
		if got, ok := Decode(9, text); ok || !reflect.DeepEqual(got, State{Base: 9, Epoch: -1}) {
			t.Errorf("%q was read as %+v", text, got)
		}
	}
}

// Groups hold text like this, so every later release must read it the same way.
func TestVersionOneKeepsOpening(t *testing.T) {
	const stored = "pushka1:AH0gAAAAP7tvvAAAAAAANFrZdKAozknto0AAThwAhjKNMA"
	want := State{
		Base: 1000, Epoch: 4, Topic: 0xfeedbeef, Request: 1798900000000, Paused: true,
		Failing: []Failure{{Offset: 1000, Attempts: 3, Crashes: 0}, {Offset: 1007, Attempts: 0, Crashes: 2}},
		Marks:   []Range{{1001, 1007}, {1008, 41000}},
	}
	if got, ok := Decode(1000, stored); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := want.Encode(DefaultLimit); got != stored {
		t.Errorf("encoded as %s", got)
	}
}

func TestVersionTwoKeepsOpening(t *testing.T) {
	const stored = "pushka2:AH0gAAAAP7tvvDMpLRoAAnDh5qcwzEKgAAAAADWcWOg"
	want := State{
		Base: 1000, Epoch: 4, Topic: 0xfeedbeef,
		Failing: []Failure{{Offset: 1000, Attempts: 3, Crashes: 0}},
		Marks:   []Range{{1001, 1007}, {1008, 41000}},
		Waiting: []WaitingKey{{0x9a9cc331, 1000}, {0, 1020}},
	}
	got, ok := Decode(1000, stored)
	if !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got.Covers(1001, []byte("order-17")) || !got.Covers(1020, []byte("order-18")) || !got.Covers(1019, nil) || got.Covers(1020, nil) {
		t.Error("the fingerprints name other keys than they did")
	}
	if got := want.Encode(DefaultLimit); got != stored {
		t.Errorf("encoded as %s", got)
	}
	if got, ok := Decode(1000, version1+stored[prefixLength:]); ok {
		t.Errorf("under the other prefix, it was read as %+v", got)
	}
}

func TestRetryTimesKeepOpening(t *testing.T) {
	const stored = "pushka1:AH08zkn0jIBNgAAAANZyEkIAAAABrOQkpIAHBKBzhI4s"
	want := State{
		Base: 1000, Epoch: 4, Marks: []Range{{1001, 1007}},
		Failing: []Failure{
			{Offset: 1000, Attempts: 3, FirstAt: 1798900000, NextAt: 1798900008},
			{Offset: 1007, NextAt: 1798903600, RetryAfter: true},
		},
	}
	if got, ok := Decode(1000, stored); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := want.Encode(DefaultLimit); got != stored {
		t.Errorf("encoded as %s", got)
	}
}

func TestASectionOfALaterReleaseIsPassedOver(t *testing.T) {
	want := State{Base: 7, Marks: []Range{{8, 20}}, Failing: []Failure{{Offset: 7, NextAt: 1798900008}}}
	w, times, _ := want.head(DefaultLimit)
	w.marks(want)
	w.section(1000, bitWriter{data: []byte("unknown"), bits: 53})
	w.section(retryTimesTag, times)
	if got, ok := Decode(7, seal(version1, w.data)); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestThousandsOfRecordsThatWaitTogetherKeepTheirTimes(t *testing.T) {
	want := State{Marks: []Range{{3000, 9000}}}
	for offset := range int64(3000) {
		want.Failing = append(want.Failing, Failure{Offset: offset, NextAt: 1798903600 + offset/1000, RetryAfter: true})
	}
	if got, _ := Decode(0, want.Encode(DefaultLimit)); !reflect.DeepEqual(got, want) {
		t.Errorf("%d of 3000 records and the marks %v came back", len(got.Failing), got.Marks)
	}
}

func TestCountsAndHandoversKeepOpening(t *testing.T) {
	const stored = "pushka1:AH081IzMYgE1IAAAADWchby5wBvjv8E"
	want := State{
		Base: 1000, Epoch: 4, Marks: []Range{{1001, 1007}}, Done: 5,
		Handovers: []Handover{{Slot: 1, Until: 1798900600, Offsets: []int64{1000, 1007}}},
	}
	if got, ok := Decode(1000, stored); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := want.Encode(DefaultLimit); got != stored {
		t.Errorf("encoded as %s", got)
	}
}

// The fuzzer's bytes get a valid checksum, or it would never reach the parser.
func FuzzDecode(f *testing.F) {
	for seed := range uint64(8) {
		version, data, _ := unseal(randomState(rand.New(rand.NewPCG(seed, 2))).Encode(200))
		f.Add(data, version == version2, uint8(seed*20))
	}
	_, pointing, _ := unseal(State{Entries: []Entry{{"a", "b"}}, Outside: Pointer{Series: 7, Records: 2, Entries: EarlierEntries}}.Encode(200))
	f.Add(pointing, false, uint8(200))
	f.Fuzz(func(t *testing.T, data []byte, withKeys bool, limit uint8) {
		base := (&bitReader{data: data}).number(maxNumber)
		if s, ok := Decode(base, string(data)); !ok && (s.Finished(base) || len(s.Marks) > 0) {
			t.Fatalf("unreadable metadata marks something: %+v", s)
		}
		s, ok := Decode(base, seal(map[bool]string{false: version1, true: version2}[withKeys], slices.Clone(data)))
		if !ok {
			return
		}
		last := base - 1
		for _, m := range s.Marks {
			if m.From <= last || m.To <= m.From {
				t.Fatalf("marks out of order: %+v", s)
			}
			last = m.To
		}
		if len(byFingerprint(s.Waiting)) != len(s.Waiting) {
			t.Fatalf("a key is named twice: %+v", s)
		}
		if again, _ := Decode(base, s.Encode(1<<30)); !reflect.DeepEqual(again, s.below(s.end())) {
			t.Fatalf("%+v came back as %+v", s, again)
		}
		text := s.Encode(int(limit))
		if part, _ := Decode(base, text); len(text) > int(limit) || !saysTheSameAsFarAsItReaches(part, s) {
			t.Fatalf("%+v came back from %d of %d characters as %+v", s, len(text), limit, part)
		}
	})
}
