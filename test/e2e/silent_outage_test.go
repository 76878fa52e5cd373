package e2e

import (
	"testing"

	"github.com/pushka-sidecar/pushka/test/harness"
)

func TestAnAppThatAnswersNothingCausesNoDeadLetters(t *testing.T) {
	type outage struct {
		mode   harness.Mode
		answer harness.Answer
	}
	inCases(t, map[string]outage{
		"timeouts":           {harness.HTTPSingle, harness.Hang},
		"stream timeouts":    {harness.GRPCStream, harness.Hang},
		"broken connections": {harness.HTTPSingle, harness.Crash},
	}, func(t *testing.T, c outage) {
		const attempts = 2
		s := harness.New(t, harness.Options{Mode: c.mode, Settings: []string{"retry.attempts: 2"}})
		s.App.Handle(always(harness.Outage(c.answer)))
		ids := s.Produce(harness.Keyed(4, 4)...)
		impatient := s.Start("target.timeout: 500ms", "drain_timeout: 30s")
		s.Await("more tries than the records have attempts", func() bool {
			return s.App.Counts().Deliveries > attempts*len(ids) || s.Commit(0).Base > 0
		})
		// On a busy machine, so short a timeout would lose acks.
		impatient.Stop()
		s.App.Handle(nil)
		s.Start()
		s.Finish()
	})
}
