package lanes

import (
	"math/rand/v2"
	"slices"
	"testing"
)

type item struct {
	lane, kafkaKey byte
	barrier, turn  bool
	place          Place[*item]
}

// mayGo is the rule itself: whether the unfinished record at i is to have its turn.
func mayGo(unfinished []*item, i, perKey int) bool {
	r, ahead := unfinished[i], 0
	for _, earlier := range unfinished[:i] {
		if earlier.kafkaKey == r.kafkaKey && (earlier.barrier || r.barrier) {
			return false
		}
		if earlier.lane == r.lane {
			if ahead++; !earlier.turn {
				return false
			}
		}
	}
	return ahead < perKey
}

func TestARecordGetsItsTurnExactlyWhenItsLaneAndItsKafkaKeysBarriersAllow(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		perKey, outOfTurn := 1+random.IntN(2), seed%3 == 0
		s, p := New(perKey, func(r *item) { r.turn = true }), new(Partition[*item])
		var unfinished []*item
		for step := 0; step < 200 || len(unfinished) > 0; step++ {
			if step < 200 && random.IntN(5) < 3 {
				r := &item{lane: byte(random.IntN(5)), kafkaKey: byte(random.IntN(4)), barrier: random.IntN(4) == 0}
				unfinished = append(unfinished, r)
				s.Link(p, []byte{r.kafkaKey}, r.barrier, &r.place)
				s.Join(p, []byte{r.lane}, &r.place, r)
			} else if i := random.IntN(len(unfinished) + 1); i < len(unfinished) && (unfinished[i].turn || outOfTurn) {
				s.Leave(&unfinished[i].place)
				unfinished = slices.Delete(unfinished, i, i+1)
			}
			for i, r := range unfinished {
				// A barrier that left out of turn still divides the records around it, which is only stricter.
				if want := mayGo(unfinished, i, perKey); r.turn != want && (r.turn || i == 0 || !outOfTurn) {
					t.Fatalf("seed %d, step %d: record %d has its turn: %v, want %v", seed, step, i, r.turn, want)
				}
				if next, ok := r.place.Next(); ok && next.place.blocked() {
					t.Fatalf("seed %d, step %d: a blocked record is offered for a run", seed, step)
				}
			}
		}
		if len(p.lanes)+len(p.lastGroups)+s.Waiting() > 0 {
			t.Fatalf("seed %d: %d lanes, %d Kafka keys and %d waiting records are left", seed, len(p.lanes), len(p.lastGroups), s.Waiting())
		}
	}
}
