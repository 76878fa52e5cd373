package e2e

import (
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/harness"
)

// full says that tests have their full sizes, and assert times.
var full = harness.Scaled(false, true)

// onDefaults makes a scene whose retries take as long as a user's do.
func onDefaults(t *testing.T, options harness.Options) *harness.Scene {
	options.Settings = append([]string{"retry.backoff: 1s", "retry.max_backoff: 1m"}, options.Settings...)
	return harness.New(t, options)
}

// inModesAndCases runs a test once for each named case in each mode, all in parallel.
func inModesAndCases[C any](t *testing.T, cases map[string]C, test func(*testing.T, harness.Mode, C)) {
	inCases(t, cases, func(t *testing.T, c C) {
		for _, mode := range harness.Modes {
			t.Run(mode.String(), func(t *testing.T) {
				t.Parallel()
				test(t, mode, c)
			})
		}
	})
}

// startAndJoin starts a sidecar and has it deliver one record, so that what follows does not wait for the group.
func startAndJoin(s *harness.Scene, settings ...string) *harness.Sidecar {
	sidecar, acked := s.Start(settings...), s.App.Acked()
	s.Produce(harness.Keyed(1, 1)...)
	s.AwaitAcked(acked + 1)
	return sidecar
}

// within logs a time, and in a full run requires it to be at most limit.
func within(t *testing.T, what string, took, limit time.Duration) {
	t.Helper()
	if t.Logf("%s: %v", what, took.Round(time.Millisecond)); full && took > limit {
		t.Errorf("%s: want at most %v", what, limit)
	}
}

// blaming fails a record with an HTTP status. A stream has no status for one record, so there it is named as failed.
func blaming(mode harness.Mode, code int) harness.Answer {
	switch {
	case mode != harness.GRPCStream:
		return harness.Fault(harness.Status(code))
	case code == 400:
		return harness.Reject("not an order")
	}
	return harness.Retry("the webhook is down")
}

// lettersSoFar counts the dead letters without reading them.
func lettersSoFar(s *harness.Scene) (n int) {
	for _, end := range s.Kafka.Ends(s.DLQTopic) {
		n += int(end)
	}
	return n
}
