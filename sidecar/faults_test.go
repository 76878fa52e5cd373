package sidecar

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

func TestAMovingCoordinatorIsAnErrorOnlyOnceItLasts(t *testing.T) {
	for _, c := range []struct {
		code    kafka.ErrorCode
		seconds int
		lines   int
	}{
		{kafka.ErrNotCoordinator, 3, 0},
		{kafka.ErrCoordinatorLoadInProgress, 3, 0},
		{kafka.ErrCoordinatorLoadInProgress, 20, 1},
		{kafka.ErrGroupAuthorizationFailed, 1, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			var log strings.Builder
			f := newFaults(slog.New(slog.NewTextHandler(&log, nil)))
			for range c.seconds {
				f.note("commit", kafka.NewError(c.code, "", false))
				time.Sleep(time.Second)
			}
			f.note("commit", nil)
			if text := log.String(); strings.Count(text, "ERROR") != c.lines || strings.Count(text, "can commit again") != c.lines {
				t.Errorf("%v for %d s: want %d errors and as many recoveries, got:\n%s", c.code, c.seconds, c.lines, text)
			}
		})
	}
}

func TestKafkasAbsenceAndReturnAreLoggedOnceForAllActivities(t *testing.T) {
	var log strings.Builder
	f := newFaults(slog.New(slog.NewTextHandler(&log, nil)))
	for _, err := range []error{kafka.NewError(kafka.ErrTransport, "", false), kafka.NewError(kafka.ErrTimedOut, "", false), nil, nil} {
		f.note("commit", err)
		f.note("list topics", err)
	}
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	if len(lines) != 2 || !strings.Contains(lines[0], "waiting for Kafka") || !strings.Contains(lines[1], "Kafka is back") {
		t.Errorf("got:\n%s", log.String())
	}
}
