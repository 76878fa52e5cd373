package queue

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestValuesComeOutInRankOrderWhateverWasRemovedOrDropped(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for size := range 100 {
		var q Queue[int]
		want := rng.Perm(size)
		for _, v := range want {
			q.Push(int64(v), v)
		}
		for range size / 4 {
			removed := q.Remove(rng.IntN(len(q)))
			want = slices.DeleteFunc(want, func(v int) bool { return v == removed })
		}
		if size%2 == 0 {
			third := func(v int) bool { return v%3 == 0 }
			q.Drop(third)
			want = slices.DeleteFunc(want, third)
		}
		if slices.Sort(want); !slices.Equal(slices.Sorted(q.All), want) {
			t.Fatalf("the queue has %v, want %v", q, want)
		}
		for _, lowest := range want {
			highest := q[q.Highest()].Value
			if got := q.Remove(0); got != lowest || highest != want[len(want)-1] {
				t.Fatalf("got %d as lowest and %d as highest, want %d and the last of %v", got, highest, lowest, want)
			}
		}
	}
}
