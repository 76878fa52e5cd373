package dlq

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
)

const stretchEnd = 3 * pageSize

func twoPartitions() *stretch {
	return &stretch{to: map[kafkaclient.TP]int64{{Partition: 0}: stretchEnd, {Partition: 1}: stretchEnd}}
}

func TestReceiptNamesExactlyItsLetters(t *testing.T) {
	want := map[Position]bool{}
	var letters []Position
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(2 * stretchEnd)[:lettersPerReceipt] {
		p := Position{Partition: int32(i / stretchEnd), Offset: int64(i % stretchEnd)}
		want[p], letters = true, append(letters, p)
	}
	got := positions{}
	(&receipt{Runs: runsOf(letters)}).addTo(got, twoPartitions())
	for i := range 3 * stretchEnd {
		if p := (Position{Partition: int32(i / stretchEnd), Offset: int64(i % stretchEnd)}); got.has(p) != want[p] {
			t.Fatalf("%v: got %v", p, got.has(p))
		}
	}
}

func FuzzReceiptMarksNothingOutsideTheTopic(f *testing.F) {
	f.Add(`{"runs":[[0,17,3],[1,-5,9223372036854775807],[7,0,5],[0,9223372036854775807,2],[0,1,-1]]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var r receipt
		_ = json.Unmarshal([]byte(text), &r)
		got := positions{}
		r.addTo(got, twoPartitions())
		for p := range got {
			if p.partition < 0 || p.partition > 1 || p.number < 0 || p.number >= stretchEnd/pageSize {
				t.Fatalf("it marked %+v", p)
			}
		}
	})
}
