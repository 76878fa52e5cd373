package reader

import (
	"slices"
	"testing"
	"time"
)

func holding(bytes ...int64) []*Partition {
	parts := make([]*Partition, len(bytes))
	for i, b := range bytes {
		parts[i] = &Partition{fetching: true}
		parts[i].bytes.Store(b)
		parts[i].SetEnd(1)
	}
	return parts
}

func TestRoomIsTheShareAndWhatIsLeftOfThePool(t *testing.T) {
	// Each of three partitions has a share of 100, and the pool has 100.
	for name, c := range map[string]struct{ held, room []int64 }{
		"all empty":           {[]int64{0, 0, 0}, []int64{200, 200, 200}},
		"one borrows":         {[]int64{160, 50, 0}, []int64{40, 90, 140}},
		"the pool is used up": {[]int64{200, 100, 30}, []int64{0, 0, 70}},
		"after a rebalance":   {[]int64{400, 30, 0}, []int64{-75, -5, 25}},
	} {
		parts := holding(c.held...)
		use := measure(400, parts)
		for i, p := range parts {
			if got := use.room(p); got != c.room[i] {
				t.Errorf("%s: partition %d has room for %d, want %d", name, i, got, c.room[i])
			}
		}
	}
}

func TestPartitionsYieldUntilEachHasHadATurn(t *testing.T) {
	parts, now := holding(0, 0, 0), time.Now()
	var clock turns
	// pass lets the first partition that does not yield have all the records, unless it is silent.
	pass := func(d time.Duration, silent *Partition) (yielding []bool) {
		for end := now.Add(d); now.Before(end); now = now.Add(100 * time.Millisecond) {
			clock.review(parts, now)
			for _, p := range parts {
				p.fetching = !p.turn.yielding
			}
			i := slices.IndexFunc(parts, func(p *Partition) bool { return p.fetching && p != silent })
			if clock.note(i >= 0, now); i >= 0 {
				parts[i].turn.served = true
			}
		}
		for _, p := range parts {
			yielding = append(yielding, p.turn.yielding)
		}
		return yielding
	}
	for i, step := range []struct {
		silent *Partition
		want   []bool
	}{
		{nil, []bool{false, false, false}},
		{nil, []bool{true, false, false}},
		{nil, []bool{true, true, false}},
		{nil, []bool{false, false, false}},
		// The last partition's broker is down. It is waited for once.
		{parts[2], []bool{true, false, false}},
		{parts[2], []bool{false, false, false}},
		{parts[2], []bool{true, false, false}},
		{parts[2], []bool{false, false, false}},
	} {
		if got := pass(turnLength, step.silent); !slices.Equal(got, step.want) {
			t.Fatalf("in turn %d these yield: %v, want %v", i, got, step.want)
		}
	}
}

func TestFetchesGrowOnlyForABacklogThatDoesNotExpandMuch(t *testing.T) {
	size, now := newFetchSize(64<<20), time.Now()
	for _, step := range []struct {
		what                 string
		expansion, responses int64
		want                 int64
	}{
		{"a quiet topic", 2, 500, smallestFetch},
		{"a backlog that expands a thousandfold", 1000, smallestFetch, smallestFetch},
		{"an ordinary backlog", 3, smallestFetch, 1 << 20},
		{"one that expands a little more", 8, 1 << 20, 1 << 20},
		{"one that expands much more", 64, 1 << 20, 64 << 10},
	} {
		size.taken = size.window
		size.review(now, func() (int64, int64) { return size.window / step.expansion, step.responses })
		if size.bytes != step.want {
			t.Errorf("after %s, fetches have %d bytes, want %d", step.what, size.bytes, step.want)
		}
	}
	if !size.review(now.Add(2*sizeMemory), func() (int64, int64) { return 0, 0 }) || size.bytes != smallestFetch {
		t.Errorf("long after the backlog, fetches have %d bytes", size.bytes)
	}
}
