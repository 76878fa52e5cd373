package offsets

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

// Records finish a window behind the newest one, with or without an older one that never does.
func BenchmarkAddAndFinish(b *testing.B) {
	const window = 1000
	keys := make([][]byte, 1<<14)
	for i := range keys {
		keys[i] = []byte("customer-" + strconv.Itoa(i))
	}
	for name, stuck := range map[string]int64{"flowing": -1, "behind a stuck record": 0} {
		b.Run(name, func(b *testing.B) {
			tracker := NewTracker(State{}, -1)
			for offset := int64(0); b.Loop(); offset++ {
				tracker.Add(offset, keys[offset%(1<<14)], 0, 0)
				if offset-window != stuck {
					tracker.Finish(offset - window)
				}
			}
		})
	}
}

// A whole default buffer of small records waits, on one key or on those of a skewed backlog.
func BenchmarkCommitThatOverflows(b *testing.B) {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, 100_000)
	for name, waiting := range map[string]uint64{"one key": 1, "300 keys": 300, "too many keys": 3000} {
		tracker := NewTracker(State{}, -1)
		for offset := int64(0); len(tracker.held)-tracker.done < 150_000; offset++ {
			key := zipf.Uint64()
			if tracker.Add(offset, strconv.AppendUint(nil, key, 10), 0, 0); key >= waiting {
				tracker.Finish(offset)
			}
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				tracker.State(DefaultLimit).Encode(DefaultLimit)
			}
		})
	}
}
