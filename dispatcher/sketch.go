package dispatcher

import (
	"cmp"
	"slices"
)

const (
	sketchSlots = 16
	// Counts are halved at this many samples, so that the sketch follows the recent records.
	sketchSamples = 1024
	// leastSamples keeps the first few records from naming a hot key.
	leastSamples = 8
)

// sketch finds the most frequent keys in fixed memory: Misra-Gries, on a sample of the records.
type sketch struct {
	slots   []tally
	samples int
}

type tally struct {
	hash  uint64
	count int
	part  *Partition
	HotKey
}

func (k *sketch) sample(r *entry, hash uint64, key []byte) {
	// One record in sixteen, picked by a multiplicative hash so that keys that come in turn are seen fairly.
	if uint64(r.seq)*0x9e3779b97f4a7c15>>60 != 0 { //nolint:gosec // Positive.
		return
	}
	if k.samples++; k.samples == sketchSamples {
		k.samples /= 2
		k.lower(func(count int) int { return count / 2 })
	}
	for i := range k.slots {
		if t := &k.slots[i]; t.hash == hash && t.part == r.part {
			t.count++
			return
		}
	}
	if len(k.slots) == sketchSlots {
		k.lower(func(count int) int { return count - 1 })
		return
	}
	k.slots = append(k.slots, tally{hash, 1, r.part, HotKey{Topic: r.Topic, Partition: r.Partition, Key: key}})
}

func (k *sketch) lower(to func(int) int) {
	for i := range k.slots {
		k.slots[i].count = to(k.slots[i].count)
	}
	k.slots = slices.DeleteFunc(k.slots, func(t tally) bool { return t.count == 0 })
}

func (k *sketch) dropClosed() {
	k.slots = slices.DeleteFunc(k.slots, func(t tally) bool { return t.part.closed })
}

// top returns the n most frequent keys.
func (k *sketch) top(n int) []HotKey {
	var keys []HotKey
	for _, t := range k.slots {
		if t.count < 2 || k.samples < leastSamples {
			continue
		}
		key := t.HotKey
		key.Key, key.Share = shown(key.Key), float64(t.count)/float64(k.samples)
		if l := t.part.lanes[t.hash]; l != nil {
			key.Waiting = l.waiting
		}
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b HotKey) int { return cmp.Compare(b.Share, a.Share) })
	return keys[:min(n, len(keys))]
}
