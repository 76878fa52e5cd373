package holds

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
)

// KafkaKeys is a Bloom filter of the Kafka keys among a hold's letters. Under an ordering key it tells which tombstones
// must wait for the hold. A key is stored in it before its letter is written, so every owner knows of it.
type KafkaKeys [64]byte

// bitsOf is part of the stored format.
func bitsOf(kafkaKey []byte) (bits [4]uint16) {
	sum := sha256.Sum256(kafkaKey)
	for i := range bits {
		bits[i] = binary.BigEndian.Uint16(sum[2*i:]) % uint16(8*len(KafkaKeys{}))
	}
	return bits
}

func (f *KafkaKeys) has(bits [4]uint16) bool {
	for _, bit := range bits {
		if f == nil || f[bit/8]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}

// Announce notes the Kafka key of the hold's next letter. If that is new, the letter waits for a commit, and the keys
// of the records behind it go into the same one.
func (h *Hold) Announce(kafkaKey []byte, behind iter.Seq[[]byte]) {
	if kafkaKey == nil || h.Ended() || h.KafkaKeys.has(bitsOf(kafkaKey)) {
		return
	}
	// A list that is being stored shares the old filter.
	filter := new(KafkaKeys)
	if h.KafkaKeys != nil {
		*filter = *h.KafkaKeys
	}
	add := func(key []byte) {
		for _, bit := range bitsOf(key) {
			filter[bit/8] |= 1 << (bit % 8)
		}
	}
	add(kafkaKey)
	for key := range behind {
		add(key)
	}
	h.KafkaKeys, h.announcing, h.listed, h.set.changed = filter, true, false, true
}

// Ended reports whether the hold keeps nothing waiting any more.
func (h *Hold) Ended() bool { return h.phase == closed || h.phase == refused }

// WithKafkaKey returns a hold that may have a letter with this Kafka key, or nil.
func (s *Set) WithKafkaKey(kafkaKey []byte) *Hold {
	if !s.HoldsKeys() {
		return nil
	}
	bits := bitsOf(kafkaKey)
	for _, h := range s.all {
		if !h.Ended() && h.KafkaKeys.has(bits) {
			return h
		}
	}
	// A hold from before the ordering key was set has no filter.
	return s.byLane[laneOf(kafkaKey)]
}
