package e2e

import (
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
)

// The app first fails on and off on a quiet topic, and then steadily on a busier one. A full run takes 14 minutes and
// mostly waits, so give it -parallel 25.
func TestAFlappingAndThenSteadyOutageCostsNoGoodRecord(t *testing.T) {
	inModesAndCases(t, map[string]harness.Answer{
		"500": harness.Status(500), "404": harness.Status(404), "400": harness.Status(400),
		"timeout": harness.Outage(harness.Hang), "broken": harness.Outage(harness.Crash),
	}, func(t *testing.T, mode harness.Mode, answer harness.Answer) {
		options, hangs := harness.Options{Mode: mode, Partitions: 3}, answer == harness.Outage(harness.Hang)
		switch {
		case answer == harness.Status(400):
			options.Rules.Trickle = promise.MaxTrickle
		case answer == harness.Status(500):
			answer = harness.Outage(blaming(mode, 500))
		case hangs && !full:
			options.Settings = []string{"target.timeout: 1s"}
		}
		s := onDefaults(t, options)
		startAndJoin(s)

		const keys = 100
		phase := harness.Scaled(300*time.Millisecond, 5*time.Second)
		_, stop := s.Feed(harness.Scaled(20, 1), keys)
		for range harness.Scaled(2, 18) {
			s.App.Handle(always(answer))
			time.Sleep(phase)
			s.App.Handle(nil)
			time.Sleep(phase)
		}
		stop()

		s.App.Handle(always(answer))
		_, stop = s.Feed(harness.Scaled(50, 5), keys)
		calls, length := s.App.Counts().Calls, harness.Scaled(3*time.Second, 10*time.Minute)
		time.Sleep(length)
		perSecond := float64(s.App.Counts().Calls-calls) / length.Seconds()
		if t.Logf("calls a second: %.1f", perSecond); full && perSecond > 11 {
			t.Error("want about ten calls a second at most")
		}

		s.App.Handle(nil)
		recovered, limit := time.Now(), 5*time.Second
		if hangs && mode.Name == "batch" {
			// Calls that hang have all four slots, and keep them until they time out.
			limit += 30 * time.Second
		}
		// Probes alone would take ten seconds over these.
		s.AwaitProgress(harness.Scaled(10, keys))
		within(t, "full flow was back", time.Since(recovered), limit)
		stop()
		s.Kafka.AwaitNoLag(s.Group, s.Topic)
		letters := len(s.Check())
		if t.Logf("dead letters: %d", letters); letters > 0 && options.Rules.Trickle == 0 {
			t.Error("want no dead letter")
		}
	})
}
