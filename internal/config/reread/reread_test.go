package reread

import (
	"errors"
	"log/slog"
	"strings"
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

func TestEachDistinctErrorIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	synctest.Test(t, func(t *testing.T) {
		var broken error
		v, _ := New(func(string) (string, error) { return "hunter2", broken })
		empty, gone := errors.New("empty"), errors.New("gone")
		for _, broken = range []error{empty, empty, gone, gone, nil, gone} {
			time.Sleep(interval)
			v.Get()
		}
		if got := log.String(); strings.Count(got, "error=empty") != 1 || strings.Count(got, "error=gone") != 2 || strings.Contains(got, "hunter2") {
			t.Errorf("the log is:\n%s", got)
		}
	})
}
