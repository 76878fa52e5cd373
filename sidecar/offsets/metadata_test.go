package offsets

import (
	"encoding/binary"
	"hash/crc32"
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
			s.Failing = append(s.Failing, Failure{next, rng.IntN(100), rng.IntN(4)})
		}
		from := next + 1 + rng.Int64N(spread)
		next = from + 1 + rng.Int64N(spread)
		s.Marks = append(s.Marks, Range{from, next})
	}
	return s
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
		if !isPrefix(got.Marks, want.Marks) || !isPrefix(got.Failing, want.Failing) {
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
	for _, text := range []string{"", "hostname", "AQAAAYvP5Wg=", "pushka1:", "pushka2:" + ours[len(prefix):], ours} {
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
		Failing: []Failure{{1000, 3, 0}, {1007, 0, 2}},
		Marks:   []Range{{1001, 1007}, {1008, 41000}},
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
		text := randomState(rand.New(rand.NewPCG(seed, 2))).Encode(200)
		data, _ := encoding.DecodeString(text[len(prefix):])
		f.Add(data[:len(data)-crc32.Size])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		base := (&bitReader{data: data}).number(maxNumber)
		if s, ok := Decode(base, string(data)); !ok && (s.Finished(base) || len(s.Marks) > 0) {
			t.Fatalf("unreadable metadata marks something: %+v", s)
		}
		text := prefix + encoding.EncodeToString(binary.BigEndian.AppendUint32(slices.Clone(data), crc32.Checksum(data, castagnoli)))
		s, ok := Decode(base, text)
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
		if again, _ := Decode(base, s.Encode(1<<30)); !reflect.DeepEqual(again, s) {
			t.Fatalf("%+v came back as %+v", s, again)
		}
	})
}
