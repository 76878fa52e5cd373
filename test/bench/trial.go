package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pushka-sidecar/pushka/test/bench/app"
	"github.com/pushka-sidecar/pushka/test/bench/report"
)

const (
	// startPatience covers start-up and joining the group.
	startPatience = 2 * time.Minute
	// glance is how often a trial looks at the app's counters.
	glance = 10 * time.Millisecond
)

// A trial is one run of one gateway, with a fresh group and a fresh app.
type trial struct {
	*bench
	scenario *scenario
	gateway  gateway
	round    int

	runDir, group, deadLetters string
	// config is YAML that the measurement adds to Pushka's configuration.
	config string

	// These are set by launch.
	records *backlog
	app     *app.App
	process *process
	// metrics and control are the URLs of a running sidecar.
	metrics, control string

	profiling    errgroup.Group
	stopScraping func() error
}

func (b *bench) runTrial(ctx context.Context, s *scenario, g gateway, round int) (figures report.Figures, err error) {
	t := &trial{bench: b, scenario: s, gateway: g, round: round, group: b.newName("group"), stopScraping: func() error { return nil }}
	if t.runDir, err = os.MkdirTemp(b.dir, "run-"); err != nil {
		return nil, err
	}
	// Peers do not create their dead-letter topics.
	t.deadLetters = t.group + ".dlq"
	if !g.isPushka() {
		if err := b.broker.createTopic(ctx, t.deadLetters, 1); err != nil {
			return nil, err
		}
	}
	figures, err = s.measure(t, ctx)
	err = errors.Join(err, t.stop())
	if t.app != nil {
		t.app.Close()
	}
	if err != nil && t.process != nil {
		err = fmt.Errorf("%w\nthe gateway's log ends:\n%s", err, t.process.lastWords())
	}
	return figures, err
}

// launch starts the app, and then the gateway. For Pushka, args are the command.
func (t *trial) launch(ctx context.Context, records *backlog, args ...string) (err error) {
	t.records = records
	if t.app, err = app.Start(t.gateway.protocol, records.Plan, t.scenario.app); err != nil {
		return err
	}
	argv := t.gateway.command
	if t.gateway.isPushka() {
		config, err := t.writeConfig()
		if err != nil {
			return err
		}
		argv = slices.Concat([]string{t.gateway.binary}, args, []string{"--config", config})
	}
	if t.scenario.oneCore {
		argv = append([]string{"taskset", "--cpu-list", "0"}, argv...)
	}
	env := []string{"BROKERS=" + t.broker.address, "TOPIC=" + records.topic, "GROUP=" + t.group, "APP=" + t.app.Address,
		"DLQ=" + t.deadLetters, "RUN_DIR=" + t.runDir}
	if t.gateway.traced {
		env = append(env, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+t.mocks.URL+tracesPath)
	}
	// The last trial's garbage is not this one's cost.
	runtime.GC()
	t.process, err = startProcess(ctx, t.runDir, argv, slices.Concat(env, t.scenario.peerEnv, t.gateway.env, t.Env))
	return err
}

// serve launches a gateway that runs until it is stopped.
func (t *trial) serve(ctx context.Context, records *backlog) error {
	if err := t.launch(ctx, records, "run"); err != nil || !t.gateway.isPushka() {
		return err
	}
	if err := t.findListeners(ctx); err != nil || t.gateway.unscraped {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var scraping errgroup.Group
	scraping.Go(func() error { return t.scrape(ctx, cmp.Or(t.scenario.scrapeEvery, time.Second)) })
	t.stopScraping = func() error {
		cancel()
		t.stopScraping = func() error { return nil }
		return scraping.Wait()
	}
	return nil
}

// consume serves the scenario's backlog, and waits for the first record to reach the app.
func (t *trial) consume(ctx context.Context) error {
	records, err := t.backlog(ctx, t.scenario.loadFor(t.gateway))
	if err != nil {
		return err
	}
	if err := t.serve(ctx, records); err != nil {
		return err
	}
	return t.await(ctx, "its first record", startPatience, func() (bool, int64) { return t.app.Delivered() > 0, 0 })
}

// stop kills the gateway: its group is never used again, so there is nothing to drain for.
func (t *trial) stop() error {
	err := errors.Join(t.profiling.Wait(), t.stopScraping())
	if t.process != nil {
		t.process.kill()
	}
	return err
}

var errStuck = errors.New("the gateway made no progress")

// await polls until look says done. It gives up if the gateway exits, or if look's mark stands still for too long.
func (t *trial) await(ctx context.Context, what string, patience time.Duration, look func() (done bool, mark int64)) error {
	last, moved := int64(-1), time.Now()
	for {
		// Looking second makes sure that a command's last work is seen.
		running := t.process.running()
		done, mark := look()
		switch {
		case t.app.Err() != nil:
			return t.app.Err()
		case done:
			return nil
		case !running:
			return fmt.Errorf("the gateway exited (%v) while we waited for %s", t.process.cmd.ProcessState, what)
		case mark != last:
			last, moved = mark, time.Now()
		case time.Since(moved) > patience:
			return fmt.Errorf("%w for %v while we waited for %s", errStuck, patience, what)
		}
		if err := sleep(ctx, glance); err != nil {
			return err
		}
	}
}

// hold lets the gateway run for a time, or until enough says so.
func (t *trial) hold(ctx context.Context, length time.Duration, enough func() bool) error {
	began := time.Now()
	return t.await(ctx, "the end of its run", length+time.Minute, func() (bool, int64) {
		return t.process.running() && (time.Since(began) >= length || enough()), 0
	})
}

func never() bool { return false }

// settle waits for the records that the gateway owes.
func (t *trial) settle(ctx context.Context, audit *app.Audit) error {
	return t.await(ctx, "the records that it owes", t.Patience, func() (bool, int64) {
		missing := audit.Missing()
		return missing == 0, int64(missing)
	})
}

// conclude adds the peak memory to figures, lets the gateway deliver what it owes, and checks the run.
func (t *trial) conclude(ctx context.Context, audit *app.Audit, figures report.Figures) (report.Figures, error) {
	figures[report.RSS] = max(figures[report.RSS], t.process.peakRSS())
	// Of a gateway that is stuck, the checkers have more to say.
	stuck := t.settle(ctx, audit)
	if stuck != nil && !errors.Is(stuck, errStuck) {
		return nil, stuck
	}
	if err := t.stop(); err != nil {
		return nil, err
	}
	committed, err := t.broker.committed(ctx, t.group, t.records.topic)
	if err != nil {
		return nil, err
	}
	return figures, errors.Join(stuck, audit.Check(t.records.topic, t.gateway.order, committed))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
