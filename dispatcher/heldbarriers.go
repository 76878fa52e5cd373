package dispatcher

import (
	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Under an ordering key, lanes keep a barrier in its place among the unfinished records of its Kafka key. A held letter
// is finished, and yet still to be delivered. So a barrier also waits for the holds that may have its Kafka key, and
// never joins one itself: it stays in the source, where the later records of that key wait for it.

const barrierRefusal = "with an ordering_key, a tombstone or a record without one keeps its place among the records of its Kafka key"

func (s *Scheduler) isBarrier(r *entry) bool {
	return s.policy.OrderingKey && s.policy.heldBy(r.Record) != nil && r.Key != nil && r.Barrier()
}

// barrierWaits parks a barrier whose turn has come until a hold has ended, if there is one in its way. own is its lane's.
func (s *Scheduler) barrierWaits(r *entry, own *holds.Hold) bool {
	if own == nil {
		own = r.part.holding.set.WithKafkaKey(r.Key)
	}
	if own == nil {
		return false
	}
	r.troubled().awaits = own
	s.park(r, record.Diversion{Reason: "it waits for a held key, whose letters may include its Kafka key"})
	return true
}

// announce tells a hold the Kafka key of the record that is to be its next letter.
func (s *Scheduler) announce(h *holds.Hold, r *entry) {
	if !s.policy.OrderingKey || s.policy.heldBy(r.Record) == nil {
		return
	}
	h.Announce(r.Key, func(yield func([]byte) bool) {
		for next := range r.place.Followers() {
			if !yield(next.Key) {
				return
			}
		}
	})
}
