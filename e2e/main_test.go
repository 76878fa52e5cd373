// Package e2e tests the pushka binary from outside, on kfake or on Apache Kafka. See docs/testing.md.
package e2e

import (
	"testing"

	"github.com/pushka-sidecar/pushka/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// inModes runs a test once for each mode, all in parallel.
func inModes(t *testing.T, modes []harness.Mode, test func(*testing.T, harness.Mode)) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode.String(), func(t *testing.T) {
			t.Parallel()
			test(t, mode)
		})
	}
}
