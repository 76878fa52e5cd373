package transport_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/config"
)

func TestOnlyARedrivenRecordIsMarkedInEveryMode(t *testing.T) {
	inWays(t, "tcp", func(t *testing.T, a *app) {
		for _, redriven := range []bool{false, true} {
			d := plain()
			d.Redriven = redriven
			c := a.deliver(d)
			marked, mentioned := c.records[0].GetRedriven(), bytes.Contains(c.body, []byte("redriven"))
			if a.scheme != "grpc" && a.mode == config.ModeSingle {
				values := c.metadata.Values("Pushka-Redriven")
				marked, mentioned = slices.Equal(values, []string{"true"}), len(values) > 0
			}
			if marked != redriven || mentioned && !redriven {
				t.Errorf("for a record with Redriven %v, the app got the body %q and %v", redriven, c.body, c.metadata)
			}
		}
	})
}
