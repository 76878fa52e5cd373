package reread

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAValueIsLoadedOnceASecondAndOutlivesAFailedLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broken error
		v, err := New(func(previous int) (int, error) { return previous + 1, broken })
		if err != nil {
			t.Fatal(err)
		}
		for i, step := range []struct {
			wait   time.Duration
			broken error
			want   int
		}{{interval - 1, nil, 1}, {1, nil, 2}, {0, nil, 2}, {interval, errors.New("half written"), 2}, {interval, nil, 3}} {
			time.Sleep(step.wait)
			broken = step.broken
			if got := v.Get(); got != step.want {
				t.Errorf("step %d: got load %d, want %d", i, got, step.want)
			}
		}
	})
}
