// Package e2e tests the pushka binary from outside, on kfake or on Apache Kafka. See docs/testing.md.
package e2e

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestMain(m *testing.M) { harness.Main(m) }

// inModes runs a test once for each mode, all in parallel.
func inModes(t *testing.T, modes []harness.Mode, test func(*testing.T, harness.Mode)) {
	cases := map[string]harness.Mode{}
	for _, mode := range modes {
		cases[mode.String()] = mode
	}
	inCases(t, cases, test)
}

// inCases runs a test once for each named case, all in parallel.
func inCases[C any](t *testing.T, cases map[string]C, test func(*testing.T, C)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

// always is an app with one answer.
func always(answer harness.Answer) harness.Handler {
	return func(*harness.Record) harness.Answer { return answer }
}

// only is an app that has this answer for the records with these indexes, and acks the rest.
func only(answer harness.Answer, indexes ...int) harness.Handler {
	return func(r *harness.Record) harness.Answer {
		if slices.Contains(indexes, r.Index()) {
			return answer
		}
		return harness.Ack
	}
}

// wantLetter checks a dead letter's own headers, given as names without their prefix, each followed by its value.
func wantLetter(t *testing.T, letter *kgo.Record, namesAndValues ...string) {
	t.Helper()
	for pair := range slices.Chunk(namesAndValues, 2) {
		if got := testkafka.Header(letter, "pushka-dlq-"+pair[0]); got != pair[1] {
			t.Errorf("the dead letter's %s is %q, want %q", pair[0], got, pair[1])
		}
	}
}
