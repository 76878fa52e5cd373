package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/test/bench/report"
	"github.com/pushka-sidecar/pushka/test/bench/workload"
)

// A bench is what lasts for a whole invocation.
type bench struct {
	*options
	progress io.Writer
	// dir holds the broker's files, and a folder for each run.
	dir    string
	broker *broker
	mocks  *mocks
	// backlogs are produced once, and read by a fresh group in every run.
	backlogs map[workload.Spec]*backlog
	names    int
	// built is the binary that is used without --pushka; empty until it is needed.
	built string
}

// A backlog is a topic and the plan of its records.
type backlog struct {
	*workload.Plan
	topic string
}

func start(ctx context.Context, opts *options, progress io.Writer) (_ *bench, err error) {
	b := &bench{options: opts, progress: progress, backlogs: map[workload.Spec]*backlog{}, mocks: startMocks()}
	if b.dir, err = os.MkdirTemp("", "pushka-bench-"); err == nil {
		b.broker, err = startBroker(ctx, opts.Broker, b.dir)
	}
	if err == nil && opts.Broker == apacheKafka {
		b.logf("warming up the broker")
		err = b.broker.warm(ctx)
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *bench) close() {
	if b.broker != nil {
		b.broker.close()
	}
	b.mocks.Close()
	_ = os.RemoveAll(b.dir) // it is in the system's temporary folder
}

func (b *bench) logf(format string, args ...any) {
	_, _ = fmt.Fprintf(b.progress, format+"\n", args...)
}

func (b *bench) newName(kind string) string {
	b.names++
	return fmt.Sprintf("%s-%d", kind, b.names)
}

// play runs the matches in order, and returns what it has measured even with an error.
func (b *bench) play(ctx context.Context, matches []match) (*report.Report, error) {
	results := &report.Report{Machine: machine(), Broker: b.Broker}
	for i, m := range matches {
		result, err := b.playMatch(ctx, m)
		if err != nil {
			return results, err
		}
		results.Scenarios = append(results.Scenarios, result)
		for spec, old := range b.backlogs {
			if !slices.ContainsFunc(matches[i+1:], func(next match) bool { return next.uses(spec) }) {
				delete(b.backlogs, spec)
				b.broker.deleteTopic(ctx, old.topic)
			}
		}
	}
	return results, nil
}

// playMatch interleaves the gateways, so that a machine whose speed drifts treats them alike.
func (b *bench) playMatch(ctx context.Context, m match) (report.Scenario, error) {
	result := report.Scenario{Name: m.name, Group: m.group}
	for i, g := range m.gateways {
		if g.isPushka() && g.binary == "" {
			if err := b.build(ctx); err != nil {
				return result, err
			}
			m.gateways[i].binary = b.built
		}
		result.Rows = append(result.Rows, report.Row{Gateway: g.name, Pushka: g.isPushka()})
	}
	for round := 1; round <= b.Rounds && (round == 1 || !m.once); round++ {
		for i, g := range m.gateways {
			began := time.Now()
			figures, err := b.runTrial(ctx, m.scenario, g, round)
			if ctx.Err() != nil {
				return result, context.Cause(ctx)
			}
			title := fmt.Sprintf("%s, round %d, %s (%.1f s)", m.name, round, g.name, time.Since(began).Seconds())
			if err != nil {
				result.Rows[i].Errors = append(result.Rows[i].Errors, err.Error())
				b.logf("%s: FAILED", title)
				for line := range strings.Lines(err.Error()) {
					b.logf("    %s", render.Text(strings.TrimSpace(line)))
				}
				continue
			}
			result.Rows[i].Add(figures)
			b.logf("%s: %v", title, figures)
		}
	}
	result.Judge(m.targets)
	return result, nil
}

func (b *bench) build(ctx context.Context) error {
	if b.built != "" {
		return nil
	}
	b.logf("building pushka")
	binary := filepath.Join(b.dir, "pushka")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/pushka-sidecar/pushka/cmd/pushka").CombinedOutput(); err != nil {
		return fmt.Errorf("building pushka (run from its checkout, or give --pushka): %w\n%s", err, out)
	}
	b.built = binary
	return nil
}

// scaled applies --scale, and keeps a record for each partition.
func (b *bench) scaled(spec workload.Spec) workload.Spec {
	spec.Records = max(int(float64(spec.Records)*b.Scale), min(spec.Records, spec.Partitions))
	return spec
}

// backlog returns the shared topic with these records.
func (b *bench) backlog(ctx context.Context, spec workload.Spec) (*backlog, error) {
	if have := b.backlogs[spec]; have != nil {
		return have, nil
	}
	made, err := b.emptyTopic(ctx, b.scaled(spec))
	if err != nil {
		return nil, err
	}
	b.logf("producing %d records of %d bytes", made.Records, made.Size)
	if err := made.Produce(ctx, b.broker.bulk, made.topic, made.Records, nil); err != nil {
		return nil, err
	}
	b.backlogs[spec] = made
	return made, nil
}

func (b *bench) emptyTopic(ctx context.Context, spec workload.Spec) (*backlog, error) {
	made := &backlog{workload.New(spec), b.newName("records")}
	return made, b.broker.createTopic(ctx, made.topic, spec.Partitions)
}

var cpuModel = regexp.MustCompile(`model name\s*: (.+)`)

func machine() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // the architecture stands in for the model
	var model string
	if found := cpuModel.FindSubmatch(info); found != nil {
		model = string(found[1])
	}
	return fmt.Sprintf("%d cores of %s, %s", runtime.NumCPU(), cmp.Or(model, runtime.GOARCH), runtime.Version())
}
