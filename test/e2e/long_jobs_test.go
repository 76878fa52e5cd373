package e2e

import (
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/harness"
)

func TestAnAppWithLongJobsHas200RunningInItsThirdRound(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := onDefaults(t, harness.Options{Mode: mode, Partitions: 4})
		s.Produce(harness.Keyed(3000, 3000)...)
		job := harness.Scaled(time.Second, 20*time.Second)
		s.App.Handle(func(r *harness.Record) harness.Answer {
			// A batch's jobs run side by side.
			r.Sleep(time.Until(r.At.Add(job)))
			return harness.Ack
		})
		s.Start("concurrency.max: 200")
		s.Await("200 running", func() bool {
			counts := s.App.Counts()
			return counts.Deliveries-counts.Acks >= 200
		})
		within(t, "200 were running", time.Since(s.App.Deliveries()[0].At), 3*job-time.Second/2)
		s.App.Handle(nil)
		s.Finish()
	})
}
