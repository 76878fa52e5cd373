package demo

import (
	"testing"

	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

func TestTheAppNoticesARecordOutOfTurn(t *testing.T) {
	for name, c := range map[string]struct {
		samples   []int
		outOfTurn bool
	}{
		"in order": {[]int{0, 3, 1, 2}, false},
		"swapped":  {[]int{0, 2, 1}, true},
		"repeated": {[]int{0, 1, 1}, true},
		"lost":     {[]int{0, 2}, true},
	} {
		a := &app{lastSeq: map[string]int{}}
		for _, n := range c.samples {
			r := sample(n)
			a.process(&pushkav1.Record{Key: r.Key, Value: r.Value})
		}
		if got := a.totals(); got.outOfTurn > 0 != c.outOfTurn {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
