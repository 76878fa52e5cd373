package e2e

import (
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/harness"
)

// The checkers excuse a frozen member only from when the broker drops it until it is back.
func TestAMemberThatWasFrozenLaterHandsOverWithNoRepeats(t *testing.T) {
	type freeze struct {
		setting string
		dropped bool
	}
	inCases(t, map[string]freeze{
		"session kept":          {endlessSession, false},
		"classic session lost":  {"kafka.properties.session.timeout.ms: 6000", true},
		"consumer session lost": {harness.ConsumerProtocol, true},
	}, func(t *testing.T, c freeze) {
		s := harness.New(t, harness.Options{Partitions: 2, Forget: true, Settings: []string{c.setting}})
		s.App.Handle(taking(20 * time.Millisecond))
		frozen, other := s.Start(), s.Start()
		s.AwaitShared(frozen, other)
		_, stop := s.Feed(200, 40)
		s.AwaitProgress(100)
		frozen.Freeze()
		if c.dropped {
			s.AwaitShared(other)
		}
		s.AwaitProgress(50)
		frozen.Thaw()
		s.AwaitShared(frozen, other)
		s.AwaitProgress(200)
		frozen.Stop()
		s.AwaitShared(other)
		stop()
		s.Finish()
	})
}
