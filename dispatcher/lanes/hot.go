package lanes

import (
	"cmp"
	"slices"

	"github.com/pushka-sidecar/pushka/internal/record"
)

const (
	sketchSlots = 16
	// Counts are halved at this many samples, so that the sketch follows the recent records.
	sketchSamples = 1024
	// leastSamples keeps the first few records from naming a hot key.
	leastSamples = 8
)

// HotKey is a key that has many of the recent records.
type HotKey struct {
	record.TopicPartition
	Key []byte
	// Share is a lower estimate of the key's part of the recent records, from 0 to 1.
	Share float64
	// Waiting counts the records in the key's lane that wait for their turn.
	Waiting int
}

// HotKeys returns the keys with the most recent records, most first.
func (s *Lanes[T]) HotKeys() (keys []HotKey) {
	for _, t := range s.hot.slots {
		if t.count < 2 || s.hot.samples < leastSamples {
			continue
		}
		key := HotKey{TopicPartition: t.part.Name, Key: t.key, Share: float64(t.count) / float64(s.hot.samples)}
		if l := t.part.lanes[t.hash]; l != nil {
			key.Waiting = int(l.waiting)
		}
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b HotKey) int { return cmp.Compare(b.Share, a.Share) })
	return keys
}

// sketch finds the most frequent keys in fixed memory: Misra-Gries, on a sample of the records.
type sketch[T any] struct {
	slots   []tally[T]
	seen    uint64
	samples int
}

type tally[T any] struct {
	hash  uint64
	count int
	part  *Partition[T]
	key   []byte
}

func (k *sketch[T]) sample(p *Partition[T], hash uint64, key []byte) {
	// One record in sixteen, picked by a multiplicative hash so that keys that come in turn are seen fairly.
	if k.seen++; k.seen*0x9e3779b97f4a7c15>>60 != 0 {
		return
	}
	if k.samples++; k.samples == sketchSamples {
		k.samples /= 2
		k.lower(func(count int) int { return count / 2 })
	}
	for i := range k.slots {
		if t := &k.slots[i]; t.hash == hash && t.part == p {
			t.count++
			return
		}
	}
	if len(k.slots) == sketchSlots {
		k.lower(func(count int) int { return count - 1 })
		return
	}
	// The key is copied, because it may share its memory with many records.
	k.slots = append(k.slots, tally[T]{hash, 1, p, slices.Clone(key)})
}

func (k *sketch[T]) lower(to func(int) int) {
	for i := range k.slots {
		k.slots[i].count = to(k.slots[i].count)
	}
	k.slots = slices.DeleteFunc(k.slots, func(t tally[T]) bool { return t.count == 0 })
}

func (k *sketch[T]) dropClosed() {
	k.slots = slices.DeleteFunc(k.slots, func(t tally[T]) bool { return t.part.closed })
}
