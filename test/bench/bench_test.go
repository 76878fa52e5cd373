//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/bench/report"
	"github.com/pushka-sidecar/pushka/test/bench/workload"
	"github.com/pushka-sidecar/pushka/test/promise"
)

// faults change the first two records that a gateway would have delivered.
var faults = map[string]func(first, second []byte) [][]byte{
	"loses":     func(_, second []byte) [][]byte { return [][]byte{second} },
	"misorders": func(first, second []byte) [][]byte { return [][]byte{second, first} },
	"repeats":   func(first, second []byte) [][]byte { return [][]byte{first, first, second} },
	"behaves":   func(first, second []byte) [][]byte { return [][]byte{first, second} },
}

func TestMain(m *testing.M) {
	for name, fault := range faults {
		roles[name] = func() error { return pollBare(tamper(fault)) }
	}
	playRole()
	os.Exit(m.Run())
}

func tamper(fault func(first, second []byte) [][]byte) func([]byte) error {
	var held [][]byte
	var done bool
	return func(lines []byte) error {
		if done {
			return post(lines)
		}
		if held = slices.AppendSeq(held, bytes.Lines(bytes.Clone(lines))); len(held) < 3 {
			return nil
		}
		done = true
		changed := append(fault(held[0], held[1]), held[2:]...)
		return errors.Join(post(changed[0]), post(bytes.Join(changed[1:], nil)))
	}
}

func TestAGatewayThatBreaksAPromiseFailsItsRun(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		role    string
		keys    int
		measure func(*trial, context.Context) (report.Figures, error)
		want    error
	}{
		{"behaves", 1, (*trial).steady, nil},
		{"loses", 0, (*trial).steady, promise.NothingLost},
		{"misorders", 1, (*trial).steady, promise.KeyOrder},
		{"repeats", 0, (*trial).whole, promise.NoRepeats},
	} {
		t.Run(c.role, func(t *testing.T) {
			t.Parallel()
			// Only a gateway that loses a record uses up its patience.
			opts := &options{Broker: "kfake", Scale: 1, Duration: time.Millisecond, Patience: time.Minute}
			if c.role == "loses" {
				opts.Patience = 100 * time.Millisecond
			}
			b, err := start(t.Context(), opts, io.Discard)
			if err != nil {
				t.Fatal(err)
			}
			defer b.close()
			s := &scenario{measure: c.measure, load: workload.Spec{Records: 100, Partitions: 1, Keys: c.keys, Size: 256}}
			if _, err := b.runTrial(t.Context(), s, inRole(c.role, "lines"), 1); !errors.Is(err, c.want) {
				t.Errorf("the run's error is %v, want %v", err, c.want)
			}
		})
	}
}

func TestEveryModeAndBaselineIsMeasuredAndChecked(t *testing.T) {
	t.Parallel()
	chart := filepath.Join(t.TempDir(), "chart.svg")
	var out bytes.Buffer
	args := strings.Fields("backlog failures --rounds 1 --scale 0.002 --warmup 0s --duration 100ms --patience 2m --json --chart")
	if err := run(t.Context(), append(args, chart), &out, t.Output()); err != nil {
		t.Fatal(err)
	}
	var results report.Report
	if err := json.Unmarshal(out.Bytes(), &results); err != nil {
		t.Fatal(err)
	}
	svg, err := os.ReadFile(chart)
	if err != nil {
		t.Fatal(err)
	}
	var measured []string
	for _, row := range results.Scenarios[0].Rows {
		if row.Median[report.RSS] > 0 && row.Median[report.Seconds] > 0 {
			measured = append(measured, row.Gateway)
		}
		if row.Median[report.Rate] > 0 && !bytes.Contains(svg, []byte(row.Gateway)) {
			t.Errorf("the chart leaves out %s", row.Gateway)
		}
	}
	if want := append(slices.Clone(pushkaModes), barePoll, pollCallCommit); !slices.Equal(measured, want) {
		t.Errorf("measured %v, want %v", measured, want)
	}
}

func TestBadUsageIsRefusedWithTheCause(t *testing.T) {
	for args, want := range map[string]string{
		"nonsense":                 `no scenario or group is called "nonsense"`,
		"--only nobody":            "matches no gateway",
		"--gateway mine":           "NAME:PROTOCOL:COMMAND",
		"--gateway mine:smtp:true": `no protocol "smtp"`,
		"--peers .":                "no script with a known name",
		"--config buffer":          "not a YAML mapping",
		"--rounds 0":               "must be above 0",
	} {
		err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard)
		if !errors.As(err, new(usageError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the error is %v, want bad usage with %q", args, err, want)
		}
	}
}
